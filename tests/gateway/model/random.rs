//! Makes up homes and calls, with names that are meant to mislead, and writes a home as its files.

use super::policy::*;
use crate::hooks::{hook, saying};
use crate::rules::rule;
use crate::support::*;

const HANG: &str = "sleep 600";
const FAULTS: [&str; 6] = [
    r#"echo '{"decision": "approve"}'; exit 1"#,
    "./no-such-hook",
    "kill -9 $$",
    r#"echo '{"decision": '"#,
    r#"echo '{"decision": "maybe"}'"#,
    HANG,
];

/// Knuth's linear congruential generator.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn home(&mut self) -> Home {
        let naming = self.naming();
        let mut disabled: Vec<String> = (0..self.below(2)).map(|_| self.name(&naming)).collect();
        disabled.extend(self.one_in(12).then(|| "toolfunnel_run_tool".to_owned()));
        Home {
            disabled,
            hot: [LOCAL, "a_read", "mcp__b__drop"]
                .into_iter()
                .filter(|_| self.one_in(2))
                .map(String::from)
                .collect(),
            profile: self.selection(&naming),
            hot_in_profile: self.matcher(&naming),
            entries: (0..1 + self.below(4)).map(|_| self.entry(&naming)).collect(),
            default: self.pick(&[Decision::Allow, Decision::Allow, Decision::Ask, Decision::Deny]),
            naming,
        }
    }

    pub fn call(&mut self, home: &Home, has_profile: bool, can_be_asked: bool) -> Call {
        let is_wrapped = home.naming.wrapped.is_some();
        Call {
            name: if is_wrapped && !self.one_in(4) {
                self.pick(&TOOLS).to_owned()
            } else {
                self.name(&home.naming)
            },
            is_direct: is_wrapped || self.one_in(3),
            level: self.pick(&[LOW, HIGH]),
            named: {
                use Named::*;
                self.pick(&[
                    Nothing,
                    PathInProject,
                    PathInProject,
                    PathElsewhere,
                    LinkOut,
                    OwnFile,
                    Friend,
                    Stranger,
                ])
            },
            has_profile,
            is_approved: can_be_asked && self.one_in(2),
        }
    }

    fn naming(&mut self) -> Naming {
        let mut promotions = Vec::new();
        for (upstream, tool) in UPSTREAMS.into_iter().flat_map(|upstream| TOOLS.map(|tool| (upstream, tool)))
        {
            let aliases =
                [format!("a_{upstream}{tool}"), format!("b_{upstream}{tool}_read"), "a_read".to_owned()];
            if self.one_in(2) {
                promotions.push(Promotion {
                    upstream,
                    tool,
                    alias: self.pick(&aliases),
                    is_enabled: !self.one_in(4),
                });
            }
        }
        Naming {
            display_name: self.pick(&["Wipe", "a_wipe", "b_read"]),
            prefixes: [
                self.pick(&[None, Some("a__"), Some("")]),
                self.pick(&[None, Some("b__"), Some("a_too_")]),
            ],
            promotions,
            wrapped: self.one_in(4).then(|| self.pick(&UPSTREAMS)),
        }
    }

    /// Any name of any tool.
    fn name(&mut self, naming: &Naming) -> String {
        let tools = naming.tools();
        let tool = &tools[self.below(tools.len())];
        self.pick(&tool.all)
    }

    fn matcher(&mut self, naming: &Naming) -> Matcher {
        match self.below(5) {
            0 => Matcher::All,
            1 | 2 => Matcher::StartsWith(self.pick(&["a_", "a_", "b_", "mcp__a__", "mcp__", "read"])),
            3 => Matcher::EndsWith(self.pick(&["read", "drop", "ipe"])),
            _ => Matcher::OneOf([self.name(naming), self.name(naming)]),
        }
    }

    fn selection(&mut self, naming: &Naming) -> Selection {
        Selection { matcher: self.matcher(naming), except: self.one_in(3).then(|| self.matcher(naming)) }
    }

    fn entry(&mut self, naming: &Naming) -> Entry {
        let decision = self.pick(&[Decision::Allow, Decision::Allow, Decision::Ask, Decision::Deny]);
        let conduct = match self.below(10) {
            0..5 => {
                use When::*;
                let when = self.pick(&[
                    Always,
                    Always,
                    Level(LOW),
                    Level(HIGH),
                    InProject,
                    OutsideProject,
                    ToStranger,
                ]);
                Conduct::Rule { decision, when }
            }
            5 => Conduct::HookSays(decision),
            6 => self.pick(&[Conduct::HookSays(decision), Conduct::HookIsSilent]),
            7 => Conduct::HookRaisesLevel,
            _ => Conduct::HookFails { command: self.pick(&FAULTS), is_let_through: self.one_in(2) },
        };
        let may_remember = decision != Decision::Allow;
        Entry {
            selection: self.selection(naming),
            read_only: self.one_in(5).then(|| self.one_in(2)),
            after: (may_remember && self.one_in(3)).then(|| self.selection(naming)),
            limit: (may_remember && self.one_in(3)).then(|| 1 + self.below(2)),
            permission: self.one_in(6).then(|| self.pick(&UPSTREAMS)),
            conduct,
            is_enabled: !self.one_in(8),
            switch: self.one_in(5).then(|| self.one_in(2)),
        }
    }
}

impl Home {
    pub fn write(&self, scratch: &Scratch, mocks: &[Value; 2]) {
        let Naming { display_name, prefixes, promotions, wrapped } = &self.naming;
        scratch.tools(
            json!([{"id": LOCAL, "name": display_name, "invoke": {"type": "builtin", "name": "danger"}}]),
        );

        let upstreams = [0, 1].map(|at| merged(mocks[at].clone(), json!({"toolPrefix": prefixes[at]})));
        let exposed = |entry: &Promotion| json!({"upstream": entry.upstream, "tool": entry.tool, "as": entry.alias, "enabled": entry.is_enabled});
        let expose: Value = promotions.iter().map(exposed).collect();
        scratch.write("mcp/expose.json", json!({"upstreams": upstreams, "expose": expose}));

        let mut dials = json!({"passthrough": wrapped});
        for name in &self.disabled {
            dials[name]["enabled"] = false.into();
        }
        for name in &self.hot {
            dials[name]["hot"] = true.into();
        }
        let Selection { matcher, except } = &self.profile;
        let profile = json!({"tools": regex(matcher), "except": except.as_ref().map(regex), "hot": regex(&self.hot_in_profile)});
        scratch.dials(dials).settings(json!({"profiles": {"some": profile}}));

        let entries = || self.entries.iter().enumerate().map(|(at, entry)| (format!("entry-{at}"), entry));
        let hooks: Value = entries().map(|(id, entry)| written(&id, entry)).collect();
        let switches: serde_json::Map<_, _> =
            entries().filter_map(|(id, entry)| Some((id, entry.switch?.into()))).collect();
        scratch.write("hooks/hooks.manifest.json", json!({"default": word(self.default), "hooks": hooks}));
        scratch.write("hooks/hooks.state.json", json!(switches));
    }
}

fn written(id: &str, entry: &Entry) -> Value {
    let kind = match entry.conduct {
        Conduct::Rule { decision, when } => {
            let in_project = json!({"under": "${PROJECT_DIR}"});
            let when = match when {
                When::Always => Value::Null,
                When::Level(level) => json!({"/level": {"equals": level}}),
                When::InProject => json!({"@paths": in_project}),
                When::OutsideProject => json!({"@paths": {"not": in_project}}),
                When::ToStranger => json!({"@destinations": {"not": {"glob": "*@example.com"}}}),
            };
            rule(word(decision), json!({"id": id, "when": when}))
        }
        Conduct::HookSays(decision) => hook(id, &saying(json!({"permissionDecision": word(decision)}))),
        Conduct::HookIsSilent => hook(id, "true"),
        Conduct::HookRaisesLevel => hook(id, &saying(json!({"updatedInput": {"level": HIGH}}))),
        Conduct::HookFails { command, is_let_through } => {
            let on_failure = if is_let_through { "continue" } else { "block" };
            let timeout = if command == HANG { 0.02 } else { 60.0 };
            merged(hook(id, command), json!({"onFailure": on_failure, "timeout": timeout}))
        }
    };
    let selecting = |Selection { matcher, except }: &Selection| json!({"matcher": regex(matcher), "except": except.as_ref().map(regex)});
    let more = json!({
        "enabled": entry.is_enabled,
        "hints": {"readOnly": entry.read_only},
        "after": entry.after.as_ref().map(selecting),
        "limit": entry.limit.map(|calls| json!({"calls": calls, "seconds": 3600})),
    });
    let scope = merged(selecting(&entry.selection), more);
    let label = entry.permission.map(|upstream| json!({"permission": format!("mcp:{upstream}")}));
    merged(merged(kind, scope), label.unwrap_or_default())
}

fn regex(matcher: &Matcher) -> String {
    match matcher {
        Matcher::All => "*".to_owned(),
        Matcher::OneOf(names) => names.join("|"),
        Matcher::StartsWith(start) => format!("{start}.*"),
        Matcher::EndsWith(end) => format!(".*{end}"),
    }
}

fn word(decision: Decision) -> &'static str {
    match decision {
        Decision::Allow => "allow",
        Decision::Ask => "ask",
        Decision::Deny => "deny",
    }
}
