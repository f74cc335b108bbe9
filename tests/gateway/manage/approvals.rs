//! Approving and denying on a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::ptr::null_mut;

use super::{each, rule};
use crate::support::{Client, DEADLINE, Ran, Scratch, Value, assert_has, assert_lacks, json};

/// Runs a command with a pseudo-terminal as its controlling terminal, and types `answer` at its question.
/// Returns the question too.
#[allow(unsafe_code)]
fn answering(scratch: &Scratch, args: &[&str], answer: &'static str) -> (String, Ran) {
    let (mut near, mut far) = (0, 0);
    // SAFETY: `openpty` takes null for what is not wanted, and on success gives two descriptors that no one owns.
    let (mut keyboard, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut near, &mut far, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(near), File::from_raw_fd(far))
    };
    let (mut command, descriptor) = (scratch.command(args), terminal.as_raw_fd());
    // SAFETY: `ioctl` may be called between `fork` and `exec`, and this request takes no pointer.
    unsafe {
        command.pre_exec(move || {
            libc::ioctl(descriptor, libc::TIOCSCTTY as _, 0);
            Ok(())
        })
    };
    let (asked, question) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || {
        let (mut shown, mut byte) = (Vec::new(), [0]);
        while !shown.ends_with(b"[y/N] ") && keyboard.read_exact(&mut byte).is_ok() {
            shown.extend(byte);
        }
        writeln!(keyboard, "{answer}").unwrap();
        // Closing the keyboard would hang up on the command.
        asked.send((String::from_utf8(shown).unwrap(), keyboard))
    });
    let ran = Ran::of(&mut command);
    (question.recv_timeout(DEADLINE).unwrap_or_else(|_| panic!("nothing was asked: {ran:?}")).0, ran)
}

fn asking() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .policy(json!([rule("careful", "ask", json!({"matcher": "danger", "reason": "It bites."}))]))
        .logging(json!({}));
    scratch
}

fn ticket(client: &mut Client, arguments: Value) -> String {
    let refusal = client.run("danger", arguments).failed();
    refusal.split_once("toolfunnel approve ").unwrap().1.lines().next().unwrap().to_owned()
}

#[test]
fn a_ticket_takes_a_yes_on_a_terminal_and_then_works_once() {
    let scratch = asking();
    let (mut client, arguments) = (scratch.connect(), json!({"note": "a\u{1b}[2J\u{9b}\u{202e}b"}));
    let id = ticket(&mut client, arguments.clone());
    let listed = scratch.run(&["approve"]).ok();
    for part in [&id, "danger", r#"{"note":"a\u001b[2J\u009b\u202eb"}"#, "It bites."] {
        assert_has(&listed, part);
    }

    assert_has(&scratch.run(&["approve", &id]).failed(), "needs a terminal");
    assert_has(&answering(&scratch, &["approve", &id], "").1.failed(), "not approved");
    assert_eq!(ticket(&mut client, arguments.clone()), id);

    let (question, ran) = answering(&scratch, &["approve", &id], "y");
    assert_has(&question, r#"{"note":"a\u001b[2J\u009b\u202eb"}"#);
    ran.ok();
    ticket(&mut client, json!({"note": "another"}));
    assert_eq!(scratch.dangers(), "");
    client.run("danger", arguments.clone()).ok();
    assert_ne!(ticket(&mut client, arguments), id);
    assert_eq!(scratch.dangers().lines().count(), 1);
    assert_has(&scratch.run(&["approve", &id]).failed(), "no ticket");

    let approved =
        scratch.records("approval").into_iter().find(|record| record["event"] == "approved").unwrap();
    assert_eq!((&approved["ticket"], &approved["caller"]["front"]), (&json!(id), &json!("cli")));
}

#[test]
fn a_denial_needs_no_terminal_and_takes_an_approval_back() {
    let scratch = asking();
    let mut client = scratch.connect();
    let id = ticket(&mut client, json!({}));
    answering(&scratch, &["approve", &id], "yes").1.ok();
    scratch.run(&["deny", &id]).ok();
    assert_lacks(&scratch.run(&["approve"]).ok(), &id);
    assert_has(&client.run("danger", json!({})).failed(), "the operator denied");
    assert_eq!(scratch.dangers(), "");
    assert!(each(&scratch.records("approval"), "event").contains(&json!("denied")));
}

#[test]
fn call_is_asked_on_its_terminal_and_gets_a_ticket_without_one() {
    let scratch = asking();
    assert_has(&scratch.run(&["call", "danger"]).failed(), "toolfunnel approve");
    let (question, ran) = answering(&scratch, &["call", "danger", r#"{"n":1}"#], "n");
    for part in ["danger", r#"{"n":1}"#, "It bites."] {
        assert_has(&question, part);
    }
    assert_has(&ran.failed(), "said no");
    assert_eq!(scratch.dangers(), "");

    answering(&scratch, &["call", "danger", r#"{"n":1}"#], "y").1.ok();
    assert_eq!(scratch.dangers().lines().count(), 1);
}

#[test]
fn a_ticket_that_is_approved_for_longer_leaves_a_grant_and_no_ticket() {
    for answer in ["hour", "Always"] {
        let scratch = asking();
        let mut client = scratch.connect();
        let id = ticket(&mut client, json!({"n": 1}));
        answering(&scratch, &["approve", &id], answer).1.ok();
        client.run("danger", json!({"n": 2})).ok();
        assert_has(&scratch.run(&["grants"]).ok(), if answer == "hour" { "60 min" } else { "always" });
        assert_has(&scratch.run(&["grants", "--revoke", "danger"]).ok(), "1 grant");
        ticket(&mut client, json!({"n": 1}));
        assert_eq!(scratch.dangers(), "{\"n\":2}\n");
    }
}

#[test]
fn a_ticket_is_spent_only_by_its_client_in_its_project_on_its_server() {
    let scratch = Scratch::new();
    scratch.policy(json!([rule("careful", "ask", json!({}))]));
    let mock = scratch.mock("up", json!({}));
    let other_project = scratch.root.join("prod");
    std::fs::create_dir(&other_project).unwrap();
    let call = |name: &str, project: &std::path::Path, argument: &str, database: &str| {
        let mut command = scratch.command(&["--", "sh"]);
        command
            .args(mock["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()))
            .arg(argument);
        command.current_dir(project).env("MOCK_SCRIPT", mock["env"]["MOCK_SCRIPT"].as_str().unwrap());
        let mut client = Client::launch(command.env("DATABASE", database));
        let info = json!({"name": name, "version": "1"});
        client.request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}),
        );
        client.call("do", json!({}))
    };
    let refusal = call("codex", &scratch.project, "staging", "one").failed();
    let id = refusal.split_once("toolfunnel approve ").unwrap().1.lines().next().unwrap();
    let (question, ran) = answering(&scratch, &["approve", id], "y");
    ran.ok();
    for part in ["codex", scratch.project.to_str().unwrap(), "staging"] {
        assert_has(&question, part);
    }
    for other in [
        call("claude-code", &scratch.project, "staging", "one"),
        call("codex", &other_project, "staging", "one"),
        call("codex", &scratch.project, "live", "one"),
        call("codex", &scratch.project, "staging", "two"),
    ] {
        assert_has(&other.failed(), "toolfunnel approve");
    }
    assert_eq!(scratch.heard_of("up", "tools/call"), [0; 0]);
    call("codex", &scratch.project, "staging", "one").ok();
}
