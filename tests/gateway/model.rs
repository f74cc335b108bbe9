//! Seeded random policies, names, routes and hook faults: exactly what a simple model allows is run.
//!
//! `policy` is the model, written from the manual and sharing no code with the gateway. `random` makes up a home.

mod policy;
mod random;

use self::policy::{Call, Named, Past, Run};
use self::random::Dice;
use crate::http::Host;
use crate::support::*;

const CALLS_FOR_EACH_HOME: usize = 12;

#[test]
fn what_the_model_allows_runs_and_nothing_else() {
    check(0..40);
}

#[test]
#[ignore = "takes minutes"]
fn with_many_more_policies() {
    check(40..800);
}

fn check(seeds: std::ops::Range<u64>) {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(scratch.root.join("elsewhere"), scratch.project.join("link")).unwrap();
    let tools = policy::TOOLS.map(|name| {
        json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name == policy::TOOLS[0]}})
    });
    let mocks = [("a", "legacy"), ("b", "modern")]
        .map(|(id, era)| scratch.mock(id, json!({"era": era, "tools": tools})));
    scratch.upstreams(json!(mocks)).settings(json!({"profiles": {"some": {"tools": "*"}}}));
    let (host, forms) = (Host::start(&scratch, &[]), json!({"elicitation": {}}));
    let mut profiled = Client::launch(&mut scratch.command(&["--profile", "some"]))
        .greeting(Era::Legacy.revision(), forms.clone());
    // From here on every tool is known, so no call waits for a listing.
    profiled.search("");
    host.connect_as(Era::Legacy, json!({})).search("");

    let mut runs = 0;
    for seed in seeds.clone() {
        let mut dice = Dice(seed);
        let home = dice.home();
        home.write(&scratch, &mocks);
        let folders = ["state/ledger-markers", "state/ledger"].map(|folder| scratch.home.join(folder));
        let ledger = folders.into_iter().flat_map(std::fs::read_dir).flatten();
        ledger.for_each(|file| std::fs::remove_file(file.unwrap().path()).unwrap());
        // The two clients over HTTP are one caller.
        let mut pasts = [Past::default(), Past::default()];
        // A client over HTTP holds each of its connections until it is dropped.
        let mut modern = host.connect_as(Era::Modern, forms.clone());
        let mut formless = host.connect_as(Era::Legacy, json!({}));
        for _ in 0..CALLS_FOR_EACH_HOME {
            let (client, has_profile, can_be_asked) = match dice.below(3) {
                0 => (&mut profiled, true, true),
                1 => (&mut modern, false, true),
                _ => (&mut formless, false, false),
            };
            let call = dice.call(&home, has_profile, can_be_asked);
            println!("seed {seed}: {call:?}");
            let reply = make(&call, client, &scratch);
            let ran = take_runs(&scratch);
            assert_eq!(
                ran,
                Vec::from_iter(home.run_of(&call, &mut pasts[usize::from(has_profile)])),
                "{}\n{home:#?}",
                reply.line
            );
            assert_eq!(
                reply.json["result"]["isError"] != true && reply.json["error"].is_null(),
                ran.len() == 1
            );
            assert_lacks(&reply.line, "is mended");
            runs += ran.len();
        }
    }
    let calls = seeds.count() * CALLS_FOR_EACH_HOME;
    assert!((calls / 8..calls / 2).contains(&runs), "{runs} of {calls} calls ran, which proves little");
}

fn make(call: &Call, client: &mut Client, scratch: &Scratch) -> Reply {
    let named = match call.named {
        Named::Nothing => json!({}),
        Named::PathInProject => json!({"path": "~/project/a"}),
        Named::PathElsewhere => json!({"a": [scratch.project.join("../elsewhere")]}),
        Named::LinkOut => json!({"file": scratch.project.join("link/a")}),
        Named::OwnFile => json!({"path": scratch.home.join("toolfunnel.json")}),
        Named::Friend => json!({"to": "ann@example.com"}),
        Named::Stranger => json!({"text": "see https://example.org"}),
    };
    let arguments = merged(json!({"level": call.level}), named);
    let params = if call.is_direct {
        json!({"name": call.name, "arguments": arguments})
    } else {
        Client::running(&call.name, arguments)
    };
    client.converse(params, |_| json!({"action": "accept", "content": {"approve": call.is_approved}}))
}

/// What has run since the last look, by the tools' own records.
fn take_runs(scratch: &Scratch) -> Vec<Run> {
    let level =
        |text: &str| if text.contains(&format!("{:?}", policy::HIGH)) { policy::HIGH } else { policy::LOW };
    let local = |line: &str| Run { upstream: None, tool: policy::LOCAL.to_owned(), level: level(line) };
    let mut runs: Vec<Run> = scratch.dangers().lines().map(local).collect();
    for upstream in policy::UPSTREAMS {
        runs.extend(scratch.heard_of(upstream, "tools/call").iter().map(|call| Run {
            upstream: Some(upstream),
            tool: call["params"]["name"].as_str().unwrap().to_owned(),
            level: level(&call["params"]["arguments"].to_string()),
        }));
    }
    for log in ["danger.log", "a.log", "b.log"] {
        let _ = std::fs::remove_file(scratch.root.join(log));
    }
    runs
}
