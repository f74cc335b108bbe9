//! `allowedDomains` and the proxy. Every listener is on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::{Arc, Mutex};

use super::*;

/// Keeps each request's head, and answers `hello`. As a proxy it opens every tunnel, to itself.
struct Site {
    port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn at(address: &str) -> Site {
        let listener = TcpListener::bind(address).unwrap();
        let site = Site { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let heads = Arc::clone(&site.heads);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let mut answer = || {
                    let head = Vec::from_iter(lines.by_ref().take_while(|line| !line.is_empty())).join("\n");
                    let is_tunnel = head.starts_with("CONNECT");
                    heads.lock().unwrap().push(head);
                    let rest = if is_tunnel { "\r\n" } else { "Content-Length: 5\r\n\r\nhello" };
                    let _ = write!(&stream, "HTTP/1.1 200 OK\r\n{rest}");
                    is_tunnel
                };
                while answer() {}
                let _ = stream.shutdown(std::net::Shutdown::Write);
                heads.lock().unwrap().extend(lines);
            }
        });
        site
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn fetch(host: &str, port: u16) -> String {
    format!(
        "import urllib.request; out = urllib.request.urlopen('http://{host}:{port}/page').read().decode()"
    )
}

fn tunnel(target: &str) -> String {
    format!(r"out = ask_proxy('CONNECT {target} HTTP/1.1\r\n\r\nGET /inside HTTP/1.1\r\n\r\n')")
}

#[test]
fn the_proxy_is_the_only_way_out_and_leads_only_to_listed_hosts() {
    for system in systems() {
        let (scratch, listed) = (Scratch::new(), Site::at("127.0.0.1:0"));
        let (other_port, other_address) =
            (Site::at("127.0.0.1:0"), Site::at(&format!("127.0.0.2:{}", listed.port)));
        let rules = json!({"allowedDomains": [format!("127.0.0.1:{}", listed.port)]});
        let mut probes = Probes::start(&scratch, system, json!({"sandbox": rules}));

        assert_eq!(probes.allowed(&fetch("127.0.0.1", listed.port)), "hello");
        assert_has(&probes.allowed(&tunnel(&format!("127.0.0.1:{}", listed.port))), "hello");
        for (host, site) in [("127.0.0.1", other_port), ("127.0.0.2", other_address)] {
            let address = format!("({host:?}, {})", site.port);
            let attempts = [
                fetch(host, site.port),
                format!("socket.create_connection({address})"),
                format!("socket.socket(socket.AF_INET6).connect(('::ffff:{host}', {}))", site.port),
                format!("socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {address})"),
            ];
            for attempt in &attempts {
                probes.0.run("confined_run", json!({"code": attempt})).failed();
            }
            // Multipath TCP, which Landlock's own port rules would miss.
            probes
                .0
                .run("confined_run", json!({"code": format!("socket.socket(proto=262).connect({address})")}))
                .failed();
            assert_has(&probes.allowed(&tunnel(&format!("{host}:{}", site.port))), "403 Forbidden");
            assert_eq!(site.heads(), [""; 0]);
            attempts.iter().for_each(|attempt| drop(probes.free(attempt)));
        }

        let resolver = UdpSocket::bind("127.0.0.1:0").unwrap();
        resolver.set_nonblocking(true).unwrap();
        let query = format!(
            "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
            resolver.local_addr().unwrap().port()
        );
        probes.refused_with(&query, || assert!(resolver.recv(&mut [0]).is_err()));
        probes.refused("socket.socket(socket.AF_UNIX)");
        probes.refused("socket.create_server(('127.0.0.1', 0))");
    }
}

#[test]
fn each_refusal_names_its_host_in_the_log_and_in_status() {
    let (scratch, site) = (Scratch::new(), Site::at("127.0.0.1:0"));
    scratch.write("logs/log.config.json", json!({"enabled": true}));
    let mut probes = Probes::start(&scratch, NEWEST, json!({"sandbox": {"allowedDomains": []}}));
    assert_has(&probes.refused(&fetch("localhost", site.port)), "`toolfunnel sandbox confined`");
    probes.refused(&format!("socket.create_connection(('127.0.0.1', {}))", site.port));
    let refusals = [
        format!("localhost:{}, which is not in its allowedDomains", site.port),
        format!("127.0.0.1:{}, which it tried to reach without the proxy", site.port),
    ];
    for refusal in refusals {
        probes.0.await_stderr(&refusal);
        assert_has(&scratch.run(&["status"]).ok(), &refusal);
        eventually("the record", || scratch.run(&["log", "--json"]).ok().contains(&refusal).then_some(()));
    }
}

#[test]
fn the_operator_s_proxy_is_used_and_gets_only_the_request_that_was_judged() {
    let scratch = Scratch::new();
    let sites = ["127.0.0.1:0", "127.0.0.2:0", "127.0.0.3:0"].map(Site::at);
    let [outer, listed, other] = [0, 1, 2].map(|at| format!("127.0.0.{}:{}", at + 1, sites[at].port));
    let mut probes = Probes::start_with(&scratch, json!({"sandbox": {"allowedDomains": [listed]}}), || {
        let mut command = scratch.command_on(NEWEST);
        command.env("ALL_PROXY", format!("http://me:hunter22@{outer}"));
        command
    });
    assert_lacks(&probes.allowed("out = os.environ"), "hunter22");
    let two = format!(
        r"GET http://{listed}/a HTTP/1.1\r\nHost: {other}\r\n\r\nGET http://{other}/ HTTP/1.1\r\n\r\n"
    );
    assert_has(&probes.allowed(&format!("out = ask_proxy('{two}')")), "hello");
    assert_has(&probes.allowed(&tunnel(&listed)), "hello");
    assert_has(&probes.allowed(&tunnel(&other)), "403");
    let credentials = "Proxy-Authorization: Basic bWU6aHVudGVyMjI=";
    let expected = vec![
        format!("GET http://{listed}/a HTTP/1.1\nHost: {listed}\nConnection: close\n{credentials}"),
        format!("CONNECT {listed} HTTP/1.1\nHost: {listed}\n{credentials}"),
        "GET /inside HTTP/1.1".to_owned(),
    ];
    assert_eq!(sites.map(|site| site.heads()), [expected, vec![], vec![]]);
}
