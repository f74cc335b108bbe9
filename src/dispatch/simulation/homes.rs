//! The configurations that a simulation moves between. The upstream `old` is legacy, and `new` is modern.

use std::sync::Arc;

use serde_json::json;

use crate::common::temporary_path;
use crate::dispatch::Handle;
use crate::home::{Config, Home, Live, Overrides, edit, file};
use crate::journal::Journal;

/// Every configuration redacts this.
pub const SECRET: &str = "SECRET";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    /// A call's argument `verdict` says what the gate makes of it.
    Plain,
    /// Each judgement takes a job, and each client has room for one call.
    Cramped,
    /// Other launches: `old` is isolated, and `new` is lazy.
    Isolated,
    /// Beside `new`, more upstreams than may start at once, and `old` is remote.
    Crowded,
    WrapsOld,
    WrapsNew,
    Deserted,
    DeniesAll,
    Broken,
}

impl Setup {
    pub const ALL: [Setup; 9] = [
        Setup::Plain,
        Setup::Cramped,
        Setup::Isolated,
        Setup::Crowded,
        Setup::WrapsOld,
        Setup::WrapsNew,
        Setup::Deserted,
        Setup::DeniesAll,
        Setup::Broken,
    ];

    pub fn lets_calls_run(self) -> bool {
        !matches!(self, Setup::DeniesAll | Setup::Broken)
    }

    fn write(self, home: &Home) {
        let rule = |id: &str, decision: &str, when| json!({"id": id, "event": "PreToolUse", "type": "rule", "when": when, "decision": decision});
        let mut policy = vec![
            rule("deny", "deny", json!({"/verdict": {"equals": "deny"}})),
            rule("ask", "ask", json!({"/verdict": {"equals": "ask"}})),
            json!({"id": "redact", "event": "PostToolUse", "type": "rule", "redact": [SECRET]}),
        ];
        let mut upstreams =
            vec![json!({"id": "old", "command": "old"}), json!({"id": "new", "command": "new"})];
        let mut dials = json!({"old_off": {"enabled": false}, "new_off": {"enabled": false}});
        let mut settings = json!({});
        match self {
            Setup::Plain => {}
            Setup::Cramped => {
                policy.push(rule("slow", "deny", json!({"/path": {"under": "/"}})));
                settings["limits"] = json!({"callsInFlight": 1, "sessions": 2});
            }
            Setup::Isolated => {
                upstreams[0] = json!({"id": "old", "command": "other", "isolate": true});
                upstreams[1] = json!({"id": "new", "command": "another", "lazy": true});
            }
            Setup::Crowded => {
                upstreams[0] = json!({"id": "old", "url": "http://127.0.0.1/mcp"});
                upstreams.extend(
                    (0..32).map(|n| json!({"id": format!("more{n}"), "command": format!("more{n}")})),
                );
            }
            Setup::WrapsOld => dials["passthrough"] = "old".into(),
            Setup::WrapsNew => dials["passthrough"] = "new".into(),
            Setup::Deserted => upstreams.clear(),
            Setup::DeniesAll => policy.push(rule("all", "deny", json!({}))),
            Setup::Broken => policy.push(json!({"event": "Misspelt"})),
        }
        for (path, contents) in [
            (file::MANIFEST, json!({"default": "allow", "hooks": policy})),
            (file::EXPOSE, json!({"upstreams": upstreams})),
            (file::TOOL_STATE, dials),
            (file::SETTINGS, settings),
        ] {
            edit::replace_unsynced(&home.path(path), contents.to_string().as_bytes()).unwrap();
        }
    }
}

/// Each [`Setup`], read once from a scratch home.
pub struct Homes {
    configs: [Arc<Config>; Setup::ALL.len()],
    pub handle: Handle,
}

impl Homes {
    pub fn new() -> Homes {
        let folder = temporary_path();
        let home = Home::locate(Some(folder)).unwrap();
        let live = Live::open(home.clone(), Overrides::default(), drop);
        let configs = Setup::ALL.map(|setup| {
            setup.write(&home);
            let config = live.current();
            assert_eq!(config.problems.is_empty(), setup != Setup::Broken, "{:?}", config.problems);
            config
        });
        Homes { configs, handle: Handle::detached(live, Journal::new(&home)) }
    }

    pub fn config(&self, setup: Setup) -> Arc<Config> {
        Arc::clone(&self.configs[setup as usize])
    }
}

impl Drop for Homes {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.configs[0].home.root());
    }
}
