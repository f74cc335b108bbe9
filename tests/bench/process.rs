//! A gateway under measurement: its scratch home, its process and the connections to it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;

use crate::Result;
use crate::client::Client;
use crate::gateways::{Front, Gateway};
use crate::http::Http;
use crate::stdio::Pipes;

pub const LOG: &str = "output.log";

/// Runs `sample` with an empty home. A failure quotes the last lines that the gateway logged there.
pub fn in_scratch_home<T>(sample: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("bench-{}", std::process::id()));
    fs::create_dir_all(&home)?;
    let result = sample(&home).map_err(|error| {
        let log = fs::read_to_string(home.join(LOG)).unwrap_or_default();
        let lines: Vec<_> = log.lines().map(|line| format!("\n    | {line:.200}")).collect();
        format!("{error}{}", lines[lines.len().saturating_sub(5)..].concat()).into()
    });
    fs::remove_dir_all(&home)?;
    result
}

/// Runs `sample` on a fresh `gateway`, with a client, its process and its home.
pub fn on_fresh<T>(
    gateway: &Gateway,
    sample: impl FnOnce(Client, &mut Process, &Path) -> Result<T>,
) -> Result<T> {
    in_scratch_home(|home| {
        let mut process = Process::start(gateway, home)?;
        sample(process.connect()?, &mut process, home)
    })
}

/// A running gateway, which ends when this is dropped.
pub struct Process<'a> {
    pub started: Instant,
    child: Arc<Mutex<Child>>,
    pipes: Option<(ChildStdin, ChildStdout)>,
    port: u16,
    pub gateway: &'a Gateway,
    _watchdog: Sender<()>,
}

impl<'a> Process<'a> {
    pub fn start(gateway: &'a Gateway, home: &Path) -> Result<Process<'a>> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let log = File::create(home.join(LOG))?;
        let mut command = gateway.prepare(home, port)?;
        match gateway.front {
            Front::Stdio => command.stdout(Stdio::piped()),
            Front::Http => command.stdout(log.try_clone()?),
        };
        command.stdin(Stdio::piped()).stderr(log);

        let started = Instant::now();
        let mut child =
            command.spawn().map_err(|error| format!("cannot start {:?}: {error}", command.get_program()))?;
        let pipes = child.stdout.take().and_then(|output| Some((child.stdin.take()?, output)));
        let child = Arc::new(Mutex::new(child));
        let (_watchdog, dropped) = crossbeam_channel::bounded(0);
        let (watched, lifetime) = (Arc::clone(&child), gateway.lifetime);
        thread::spawn(move || dropped.recv_timeout(lifetime).or_else(|_| watched.lock().unwrap().kill()));
        Ok(Process { started, child, pipes, port, gateway, _watchdog })
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// For a gateway on stdio whose client has been dropped.
    pub fn await_exit(&mut self) -> Result<()> {
        while self.child.lock().unwrap().try_wait()?.is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// A client that has shaken hands and listed the tools. Over stdio there is only one.
    pub fn connect(&mut self) -> Result<Client> {
        self.connect_bearing(self.gateway.token.as_deref())
    }

    pub fn connect_bearing(&mut self, token: Option<&str>) -> Result<Client> {
        let Gateway { endpoint, era, .. } = self.gateway;
        if let Some((input, output)) = self.pipes.take() {
            return Client::open(Box::new(Pipes::new(input, output)), *era);
        }
        loop {
            if let Some(status) = self.child.lock().unwrap().try_wait()? {
                return Err(format!("it ended without listening ({status})").into());
            }
            match TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)) {
                Ok(socket) => return Client::open(Box::new(Http::new(socket, endpoint, token)?), *era),
                Err(_) => thread::sleep(Duration::from_millis(10)),
            }
        }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        let mut child = self.child.lock().unwrap();
        let _ = child.kill().and_then(|()| child.wait());
    }
}
