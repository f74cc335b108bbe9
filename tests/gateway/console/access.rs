//! How the console is started, and whom it answers.

use super::{Console, send};
use crate::support::*;

#[test]
fn nothing_is_shown_or_done_without_the_token_or_for_another_page() {
    let scratch = Scratch::new();
    let (console, other) = (Console::start(&scratch), Console::start(&scratch));
    let call = json!({"id": "danger", "arguments": {}});
    for (method, path, body) in
        [("GET", "/api/status", String::new()), ("POST", "/api/try_tool", call.to_string())]
    {
        let status = |request| send(request, &body).status();
        let (bare, ask) = (|| console.bare(method, path), || console.ask(method, path));
        assert_eq!(status(bare()), 401);
        assert_eq!(status(bare().header("Authorization", format!("Bearer {}", other.token))), 401);
        assert_eq!(status(console.bare(method, &format!("{path}?token={}", console.token))), 401);
        assert_eq!(status(ask().header("Host", "rebound.example")), 403);
        for origin in ["https://site.example", "null", &other.origin] {
            assert_eq!(status(ask().header("Origin", origin)), 403, "{origin}");
        }
    }
    assert_eq!(send(console.bare("GET", "/api/anything"), "").status(), 401);
    assert_eq!(scratch.dangers(), "");

    let own = console.ask("POST", "/api/try_tool").header("Origin", &console.origin);
    assert_eq!(send(own, call).status(), 200);
    assert_eq!(scratch.dangers().lines().count(), 1);
}

#[test]
fn the_page_needs_no_token_holds_none_and_may_load_only_its_own_files() {
    let scratch = Scratch::new();
    let console = Console::start(&scratch);
    let page = send(console.bare("GET", "/"), "");
    assert_has(page.body(), "<title>ToolFunnel</title>");
    assert_lacks(page.body(), &console.token);
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_has(policy, "default-src 'none'");
    assert_has(policy, "frame-ancestors 'none'");
    assert_lacks(policy, "unsafe");
    assert_eq!(send(console.bare("GET", "/").header("Host", "rebound.example"), "").status(), 403);
    assert_eq!(send(console.bare("GET", "/../Cargo.toml"), "").status(), 404);
}

#[test]
fn it_listens_on_loopback_only_and_says_when_its_port_is_taken() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["--ui", "--host", "0.0.0.0"]).failed(), "127.0.0.1 only");
    let console = Console::launch(&scratch, &["--ui", "--host", "localhost", "--port", "0"]);
    let port = console.origin.strip_prefix("http://127.0.0.1:").unwrap();
    assert_has(
        &scratch.run(&["--ui", "--port", port]).failed(),
        &format!("cannot listen on 127.0.0.1 port {port}"),
    );
}

#[test]
fn alone_it_ignores_stdin() {
    let scratch = Scratch::new();
    let mut console = Console::start(&scratch);
    console.process.begin_run("danger", json!({}));
    console.process.end_input();
    assert_eq!(console.act("try_tool", json!({"id": "echo", "arguments": {}}))["isError"], false);
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn beside_stdio_it_steers_that_gateway_and_ends_with_it() {
    let scratch = Scratch::new();
    let mut console = Console::launch(&scratch, &["--ui", "--stdio", "--port", "0"]);
    console.process = console.process.greeting(Era::Legacy.revision(), json!({}));
    assert_eq!(console.process.listed().len(), 4);
    console.act("set_dial", json!({"tools": ["echo"], "dial": "hot", "value": true}));
    console.process.next("notifications/tools/list_changed");
    assert!(console.process.listed().contains(&"echo".to_owned()));
    console.process.end_input();
    assert!(console.process.exit().success());
}

#[test]
fn a_new_link_needs_a_running_console_and_nothing_in_the_home_opens_it() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["console"]).failed(), "no console is running");
    let mut console = Console::launch(&scratch, &["--ui", "--stdio", "--port", "0"]);
    let stored = scratch.read(format!("state/consoles/{}", console.origin.rsplit(':').next().unwrap()));
    assert_lacks(&stored, &console.token);
    let with_stored =
        console.bare("GET", "/api/status").header("Authorization", format!("Bearer {}", stored.trim()));
    assert_eq!((stored.lines().count(), send(with_stored, "").status().as_u16()), (1, 401));

    console.process.end_input();
    assert!(console.process.exit().success());
    assert_has(&scratch.run(&["console"]).failed(), "no console is running");
}

#[test]
fn limits_that_no_request_fits_do_not_lock_it() {
    let scratch = Scratch::new();
    let tight = json!({"limits": {"headerBytes": 128, "messageBytes": 16}});
    let console = Console::start(scratch.settings(tight.clone()));
    console.act("set_settings", json!({"entry": {}, "was": {"entry": tight}}));
    assert_eq!(console.report("status")["settings"], json!({}));
}
