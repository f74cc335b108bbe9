//! Whether time grows faster than the job: each feature at one size, and at ten times that.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use super::scale::{LIST, Sketch};
use super::{Figure, MANIFEST, Sample, ensure};
use crate::client::Client;
use crate::gateways::{Front, Gateway, save};
use crate::process::{LOG, Process, in_scratch_home, on_fresh};
use crate::rows::Unit;
use crate::timing::{comes_true, median_time};
use crate::{Result, upstream};

/// For ten times the job. Sorting, and caches that no longer hold it, account for the rest.
const MOST_GROWTH: f64 = 20.0;
/// Longer than the gateway distrusts the time of a file that was just saved.
const SETTLING: Duration = Duration::from_millis(30);

type Times = Result<Vec<(&'static str, f64)>>;

fn tenfold(size: usize, measure: impl Fn(usize) -> Times) -> Sample {
    let figures = |((label, small), (_, large)): ((&str, f64), (&str, f64))| {
        [
            Figure::time(label, small),
            Figure::time("  at ten times the size", large),
            Figure::new("  growth", Unit::Count, large / small).at_most(MOST_GROWTH),
        ]
    };
    Ok(measure(size)?.into_iter().zip(measure(10 * size)?).flat_map(figures).collect())
}

/// The time of `action`, whose answer must contain `expected`.
fn timed(expected: &str, action: impl FnOnce() -> Result<String>) -> Result<f64> {
    let start = Instant::now();
    let (answer, time) = (action()?, start.elapsed());
    ensure(answer.contains(expected), &format!("{expected:?} is not in {answer:.300}"))?;
    Ok(time.as_secs_f64())
}

/// A home with so many tools and a tenth as many rules, and the tools' ids.
fn furnished(gateway: Gateway, tools: usize) -> Result<(Gateway, Vec<String>)> {
    let sketches: Vec<Sketch> = (0..tools).map(Sketch::new).collect();
    let rule = |sketch: &Sketch| {
        let (matcher, when) = (format!("{}.*", sketch.id()), json!({"/id": {"matches": "^secret"}}));
        json!({"id": format!("no-{}", sketch.id()), "event": "PreToolUse", "type": "rule", "matcher": matcher, "when": when, "decision": "deny"})
    };
    let gateway = gateway
        .with_upstreams([upstream::entry("many", &["--tools", LIST])?])
        .with(LIST, sketches.iter().map(Sketch::definition).collect())
        .with(MANIFEST, json!({"hooks": Value::from_iter(sketches.iter().step_by(10).map(rule))}));
    Ok((gateway, sketches.iter().map(Sketch::id).collect()))
}

pub fn commands() -> Sample {
    tenfold(1000, |tools| {
        let (gateway, ids) = furnished(Gateway::ours(Front::Stdio), tools)?;
        in_scratch_home(|home| {
            let time = |arguments: &[&str], expected: &str| {
                let mut command = gateway.prepare(home, 0)?;
                thread::sleep(SETTLING);
                timed(expected, || {
                    let output = command.args(arguments).current_dir(home).output()?;
                    ensure(output.status.success(), &format!("{} failed: {output:?}", arguments[0]))?;
                    Ok(String::from_utf8(output.stdout)?)
                })
            };
            let server = |number| (format!("s{number}"), json!({"command": "true", "args": [number]}));
            let servers = Value::from_iter((0..tools * 7 / 100).map(server));
            save(&home.join("client.json"), &json!({"mcpServers": servers}))?;
            let disable_all = Vec::from_iter(["disable"].into_iter().chain(ids.iter().map(String::as_str)));
            Ok(vec![
                ("status", time(&["status"], &format!("{tools} tools"))?),
                ("list, with a search", time(&["list", &ids[7]], &ids[7])?),
                ("check", time(&["check"], "0 errors, 0 warnings")?),
                ("explain", time(&["explain", &ids[1], r#"{"id":"1"}"#], "allow")?),
                ("pin", time(&["pin", "many"], "many")?),
                ("pack", time(&["pack"], "dist")?),
                ("disable, of every tool", time(&disable_all, &ids[tools - 1])?),
                ("import, of 70 servers", time(&["import", "client.json"], "added  s69")?),
            ])
        })
    })
}

pub fn console() -> Sample {
    tenfold(1000, |tools| {
        let gateway =
            Gateway::given(Front::Http, "console={toolfunnel} --config-dir {home} --ui --port {port}")?;
        let (gateway, ids) = furnished(gateway, tools)?;
        in_scratch_home(|home| {
            let (_process, console) = (Process::start(&gateway, home)?, Console::find(home)?);
            console.ask("discover", Some(json!({"id": "many"})))?;
            let dial = |tools: &[String], dial| {
                timed("null", || {
                    console.ask("set_dial", Some(json!({"tools": tools, "dial": dial, "value": true})))
                })
            };
            Ok(vec![
                ("the status, which the page polls", timed("edition", || console.ask("status", None))?),
                ("the list of tools", timed(&ids[tools - 1], || console.ask("tools", None))?),
                ("one tool's dial", dial(&ids[..1], "hot")?),
                ("every tool's dial", dial(&ids, "hidden")?),
            ])
        })
    })
}

struct Console {
    agent: ureq::Agent,
    url: String,
    authorization: String,
}

impl Console {
    /// By the link that it prints.
    fn find(home: &Path) -> Result<Console> {
        let mut link = None;
        comes_true(Duration::from_secs(10), || {
            let log = fs::read_to_string(home.join(LOG))?;
            let parts = log.split_whitespace().find_map(|word| word.split_once("#token="));
            link = parts.map(|(url, token)| (url.to_owned(), format!("Bearer {token}")));
            Ok(link.is_some())
        })?;
        let (url, authorization) = link.ok_or("the console printed no link")?;
        Ok(Console { agent: ureq::Agent::config_builder().proxy(None).build().into(), url, authorization })
    }

    fn ask(&self, name: &str, body: Option<Value>) -> Result<String> {
        let request = ureq::http::Request::builder()
            .method(if body.is_some() { "POST" } else { "GET" })
            .uri(format!("{}api/{name}", self.url))
            .header("Authorization", &self.authorization)
            .header("Content-Type", "application/json");
        let response =
            self.agent.run(request.body(body.map(|body| body.to_string()).unwrap_or_default())?)?;
        Ok(response.into_body().read_to_string()?)
    }
}

/// Arguments and results, with the policy that has to read them.
pub fn payloads(front: Front) -> Sample {
    tenfold(1_000_000, |bytes| {
        let text = upstream::filler(bytes);
        let under = |entry: Option<Value>, call: fn(&mut Client, &str) -> Result<Duration>| {
            let gateway = Gateway::ours(front).with(MANIFEST, json!({"hooks": Value::from_iter(entry)}));
            on_fresh(&gateway, |mut client, _, _| median_time(|| call(&mut client, &text)))
        };
        let (echo, fill) = (|entry| under(entry, Client::echo_text), |entry| under(entry, Client::fill));
        let redacting = |pattern| Some(json!({"event": "PostToolUse", "type": "rule", "redact": [pattern]}));
        let rule = json!({"event": "PreToolUse", "type": "rule", "when": {"*": {"matches": "sk-live-"}}, "decision": "deny"});
        Ok(vec![
            ("a result", fill(None)?),
            ("an argument, echoed", echo(None)?),
            ("that argument, under a rule", echo(Some(rule))?),
            (
                "a result, with a hook",
                fill(Some(json!({"event": "PostToolUse", "command": "cat >/dev/null"})))?,
            ),
            (r"a result, redacting sk-live-\w+", fill(redacting(r"sk-live-\w+"))?),
            (r"a result, redacting \d{3}-\d{4}", fill(redacting(r"\d{3}-\d{4}"))?),
        ])
    })
}
