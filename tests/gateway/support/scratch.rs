//! A folder that stands in for the user's, with a config home and a project in it.

use std::fmt::Display;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Client, Era, Value, eventually, json, merged};

pub struct Scratch {
    /// Also `HOME`.
    pub root: PathBuf,
    /// The config home.
    pub home: PathBuf,
    /// The launch folder.
    pub project: PathBuf,
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code(), stdout, stderr }
    }

    /// Its stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// All that it printed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(matches!(self.code, Some(1 | 2)), "{self:#?}");
        self.stdout + &self.stderr
    }
}

impl Scratch {
    pub fn new() -> Scratch {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name =
            format!("toolfunnel-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let root = std::env::temp_dir().canonicalize().unwrap().join(name);
        // The space keeps every test honest about quoting.
        let (home, project) = (root.join("config home"), root.join("project"));
        let _ = std::fs::remove_dir_all(&root);
        std::fs::create_dir_all(&project).unwrap();
        Scratch { root, home, project }
    }

    /// Saves a file of the config home as editors do, by rename. An absolute path is taken as it is.
    pub fn write(&self, path: impl AsRef<std::path::Path>, contents: impl Display) -> &Scratch {
        let (path, draft) = (self.home.join(path), self.root.join("draft"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&draft, contents.to_string()).unwrap();
        std::fs::rename(draft, path).unwrap();
        self
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: impl AsRef<std::path::Path>) -> String {
        std::fs::read_to_string(self.home.join(path)).unwrap_or_default()
    }

    pub fn tools(&self, tools: Value) -> &Scratch {
        self.write("tools/tools.register.json", json!({"version": 1, "tools": tools}))
    }

    pub fn dials(&self, dials: Value) -> &Scratch {
        self.write("tools/tools.state.json", dials)
    }

    /// With the default `allow`, so that only `entries` stop a call.
    pub fn policy(&self, entries: Value) -> &Scratch {
        self.write("hooks/hooks.manifest.json", json!({"version": 1, "default": "allow", "hooks": entries}))
    }

    /// A home with no policy yet gets the starter's with the default `allow`, so that their tools run unasked.
    pub fn upstreams(&self, upstreams: Value) -> &Scratch {
        if self.read("hooks/hooks.manifest.json").is_empty() {
            let starter = serde_json::from_str(include_str!("../../../hooks/hooks.manifest.json")).unwrap();
            self.write("hooks/hooks.manifest.json", merged(starter, json!({"default": "allow"})));
        }
        self.write("mcp/expose.json", json!({"version": 1, "upstreams": upstreams}))
    }

    pub fn settings(&self, settings: Value) -> &Scratch {
        self.write("toolfunnel.json", settings)
    }

    /// The entry of a mock upstream that follows `script`; see [`super::mock`].
    pub fn mock(&self, id: &str, script: Value) -> Value {
        let path = self.root.join(format!("{id}.script"));
        self.write(&path, merged(script, json!({"log": self.root.join(format!("{id}.log"))})));
        merged(super::mock::launch(&path), json!({"id": id}))
    }

    /// All that the mock `id` has noted: `{"started": PID}` and each message that it got.
    pub fn heard(&self, id: &str) -> Vec<Value> {
        let log = self.read(self.root.join(format!("{id}.log")));
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn heard_of(&self, id: &str, method: &str) -> Vec<Value> {
        self.heard(id).into_iter().filter(|message| message["method"] == method).collect()
    }

    /// Waits until the mock `id` has had `count` messages of `method`, and returns the last of them.
    #[track_caller]
    pub fn await_heard(&self, id: &str, method: &str, count: usize) -> Value {
        eventually(method, || self.heard_of(id, method).into_iter().nth(count - 1))
    }

    /// The process ids of the mock `id`, one for each start.
    pub fn starts(&self, id: &str) -> Vec<u64> {
        self.heard(id).iter().filter_map(|line| line["started"].as_u64()).collect()
    }

    /// What the `danger` demo has been run with, a line for each run.
    pub fn dangers(&self) -> String {
        self.read(self.root.join("danger.log"))
    }

    /// The binary, [isolated](Scratch::isolate).
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolfunnel"));
        self.isolate(command.args(args));
        command
    }

    /// Leaves `command` nothing of this machine's environment but `PATH`, and no terminal.
    pub fn isolate<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.current_dir(&self.project).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.root);
        command.env("TOOLFUNNEL_HOME", &self.home).env("TOOLFUNNEL_DANGER_LOG", self.root.join("danger.log"));
        command.env("TOOLFUNNEL_SYSTEM_DIR", self.root.join("etc"));
        // SAFETY: `setsid` touches no memory, and may be called between `fork` and `exec`.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                Ok(())
            })
        };
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// A legacy client with no capabilities, over stdio.
    pub fn connect(&self) -> Client {
        self.connect_as(Era::Legacy, json!({}))
    }

    /// Starts an entry of a client's config as that client would, and greets it.
    pub fn start_as_client(&self, entry: &Value) -> Client {
        self.start_as("tests", entry)
    }

    /// [`Scratch::start_as_client`], for the client that calls itself `name`.
    pub fn start_as(&self, name: &str, entry: &Value) -> Client {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut command = Command::new(text(&entry["command"]));
        self.isolate(command.args(entry["args"].as_array().unwrap().iter().map(text)))
            .env_remove("TOOLFUNNEL_HOME");
        command.envs(entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, text(value))));
        Client::launch(&mut command).greeting_as(name, Era::Legacy.revision(), json!({}))
    }

    pub fn connect_as(&self, era: Era, capabilities: Value) -> Client {
        Client::launch(&mut self.command(&[])).greeting(era.revision(), capabilities)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.root);
    }
}
