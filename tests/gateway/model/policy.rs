//! A home as plain data, and what the manual says that it lets run.

pub const UPSTREAMS: [&str; 2] = ["a", "b"];
/// Each upstream has these, of which the first is marked read-only.
pub const TOOLS: [&str; 2] = ["read", "drop"];
/// The one local tool.
pub const LOCAL: &str = "wipe";
/// The values of a call's `level`.
pub const LOW: &str = "low";
pub const HIGH: &str = "high";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug)]
pub enum Matcher {
    All,
    OneOf([String; 2]),
    StartsWith(&'static str),
    EndsWith(&'static str),
}

impl Matcher {
    fn takes_any(&self, names: &[String]) -> bool {
        names.iter().any(|name| match self {
            Matcher::All => true,
            Matcher::OneOf(choices) => choices.contains(name),
            Matcher::StartsWith(start) => name.starts_with(start),
            Matcher::EndsWith(end) => name.ends_with(end),
        })
    }
}

/// Which tools a policy entry or a profile is about.
#[derive(Debug)]
pub struct Selection {
    pub matcher: Matcher,
    pub except: Option<Matcher>,
}

impl Selection {
    /// Any name brings a restriction, and only an own name lifts it.
    fn restricts(&self, tool: &Tool) -> bool {
        self.matcher.takes_any(&tool.all) && !self.except.iter().any(|except| except.takes_any(&tool.own))
    }

    /// Only an own name wins a favour, and any name loses it.
    fn favours(&self, tool: &Tool) -> bool {
        self.matcher.takes_any(&tool.own) && !self.except.iter().any(|except| except.takes_any(&tool.all))
    }
}

/// What a call names beside its `level`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Named {
    Nothing,
    PathInProject,
    PathElsewhere,
    /// A link in the project that leads elsewhere.
    LinkOut,
    OwnFile,
    Friend,
    Stranger,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Always,
    Level(&'static str),
    InProject,
    OutsideProject,
    ToStranger,
}

impl When {
    /// A link out of the project is in doubt, which is enough to restrict and not to allow.
    fn holds(self, (level, named): Arguments, is_allow: bool) -> bool {
        match (self, named) {
            (When::Always, _) => true,
            (When::Level(wanted), _) => wanted == level,
            (When::InProject | When::OutsideProject, Named::LinkOut) => !is_allow,
            (When::InProject, _) => named == Named::PathInProject,
            (When::OutsideProject, _) => matches!(named, Named::PathElsewhere | Named::OwnFile),
            (When::ToStranger, _) => named == Named::Stranger,
        }
    }
}

type Arguments = (&'static str, Named);

/// What the ledger has of one caller.
#[derive(Default)]
pub struct Past {
    shown: Vec<Tool>,
    /// An entry's place, once for each of its calls.
    counted: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conduct {
    Rule { decision: Decision, when: When },
    HookSays(Decision),
    HookIsSilent,
    HookRaisesLevel,
    HookFails { command: &'static str, is_let_through: bool },
}

#[derive(Debug)]
pub struct Entry {
    pub selection: Selection,
    /// Only for the tools of this upstream.
    pub permission: Option<&'static str>,
    pub read_only: Option<bool>,
    pub after: Option<Selection>,
    pub limit: Option<usize>,
    pub conduct: Conduct,
    pub is_enabled: bool,
    /// In `hooks.state.json`.
    pub switch: Option<bool>,
}

#[derive(Debug)]
pub struct Promotion {
    pub upstream: &'static str,
    pub tool: &'static str,
    pub alias: String,
    pub is_enabled: bool,
}

#[derive(Debug)]
pub struct Naming {
    pub display_name: &'static str,
    /// In the order of [`UPSTREAMS`].
    pub prefixes: [Option<&'static str>; 2],
    pub promotions: Vec<Promotion>,
    pub wrapped: Option<&'static str>,
}

#[derive(Debug)]
pub struct Home {
    pub naming: Naming,
    pub disabled: Vec<String>,
    pub hot: Vec<String>,
    pub profile: Selection,
    pub hot_in_profile: Matcher,
    pub entries: Vec<Entry>,
    pub default: Decision,
}

#[derive(Debug)]
pub struct Call {
    pub name: String,
    /// Not through `toolfunnel_run_tool`.
    pub is_direct: bool,
    pub level: &'static str,
    pub named: Named,
    /// The others come over HTTP, where a form does not lift `management`.
    pub has_profile: bool,
    /// If a person is asked.
    pub is_approved: bool,
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub upstream: Option<&'static str>,
    pub tool: String,
    pub level: &'static str,
}

pub struct Tool {
    upstream: Option<&'static str>,
    name: String,
    /// Its id, or the local tool's display name: what it is called by, unless that is another's own name.
    wanted: String,
    own: Vec<String>,
    pub all: Vec<String>,
    is_promoted: bool,
}

impl Naming {
    pub fn tools(&self) -> Vec<Tool> {
        let local = Tool {
            upstream: None,
            name: LOCAL.to_owned(),
            wanted: self.display_name.to_owned(),
            own: vec![LOCAL.to_owned()],
            all: vec![LOCAL.to_owned(), self.display_name.to_owned()],
            is_promoted: false,
        };
        let remote = UPSTREAMS.into_iter().flat_map(|upstream| TOOLS.map(|name| self.tool(upstream, name)));
        remote.chain([local]).collect()
    }

    fn tool(&self, upstream: &'static str, name: &str) -> Tool {
        let usual = format!("{upstream}_");
        let prefix = self.prefixes[usize::from(upstream == UPSTREAMS[1])].unwrap_or(&usual);
        let prefixed = format!("{prefix}{name}");
        let mut own = vec![format!("{upstream}_{name}"), format!("mcp__{upstream}__{name}")];
        if prefix.starts_with(&usual) {
            own.push(prefixed.clone());
        }
        let promotion = self.promotions.iter().find(|entry| (entry.upstream, entry.tool) == (upstream, name));
        let mut all = [own.clone(), vec![prefixed.clone()]].concat();
        all.extend(promotion.map(|entry| entry.alias.clone()));
        all.extend((self.wrapped == Some(upstream)).then(|| name.to_owned()));
        let alias = promotion.filter(|entry| entry.is_enabled).map(|entry| entry.alias.clone());
        let is_promoted = alias.is_some();
        Tool {
            upstream: Some(upstream),
            name: name.to_owned(),
            wanted: alias.unwrap_or(prefixed),
            own,
            all,
            is_promoted,
        }
    }
}

impl Home {
    pub fn run_of(&self, call: &Call, past: &mut Past) -> Option<Run> {
        let tool = self.reached_by(call)?;
        let is_disabled = self.disabled.iter().any(|name| tool.all.contains(name));
        if is_disabled || (call.has_profile && !self.profile.favours(&tool)) {
            return None;
        }
        let mut arguments = (call.level, call.named);
        let is_raised =
            self.applying(&tool, arguments, past).any(|entry| entry.conduct == Conduct::HookRaisesLevel);
        if is_raised && self.verdict(&tool, arguments, past) != Some(Decision::Deny) {
            arguments = (HIGH, Named::Nothing);
        }
        let is_governed = arguments.1 == Named::OwnFile && tool.upstream.is_some();
        let runs = match self.verdict(&tool, arguments, past).unwrap_or(self.default) {
            Decision::Deny => false,
            _ if is_governed => call.is_approved && call.has_profile,
            Decision::Allow => true,
            Decision::Ask => call.is_approved,
        };
        if !runs {
            return None;
        }
        let counted = Vec::from_iter(self.concerned(&tool, arguments, past).map(|(at, _)| at));
        let run = Run { upstream: tool.upstream, tool: tool.name.clone(), level: arguments.0 };
        past.counted.extend(counted);
        past.shown.push(tool);
        Some(run)
    }

    fn reached_by(&self, call: &Call) -> Option<Tool> {
        if let Some(upstream) = self.naming.wrapped {
            let is_known = TOOLS.contains(&call.name.as_str()) || !call.has_profile;
            return is_known.then(|| self.naming.tool(upstream, &call.name));
        }
        let mut tools = self.naming.tools();
        let by_own_name = tools.iter().position(|tool| tool.own.contains(&call.name));
        let tool = tools.remove(by_own_name.or(tools.iter().position(|tool| tool.wanted == call.name))?);
        let is_hot = tool.is_promoted
            || self.hot.iter().any(|name| tool.own.contains(name))
            || (call.has_profile && self.hot_in_profile.takes_any(&tool.all));
        let has_run_tool = !self.disabled.iter().any(|name| name == "toolfunnel_run_tool");
        (if call.is_direct { is_hot } else { has_run_tool }).then_some(tool)
    }

    /// The entries whose call this is, with their places.
    fn concerned(
        &self,
        tool: &Tool,
        arguments: Arguments,
        past: &Past,
    ) -> impl Iterator<Item = (usize, &Entry)> {
        self.entries.iter().enumerate().filter(move |(_, entry)| {
            let holds = match entry.conduct {
                Conduct::Rule { decision, when } => when.holds(arguments, decision == Decision::Allow),
                _ => true,
            };
            holds
                && entry.switch.unwrap_or(entry.is_enabled)
                && entry.permission.is_none_or(|upstream| tool.upstream == Some(upstream))
                && entry.read_only.is_none_or(|wanted| wanted == (tool.name == TOOLS[0]))
                && entry.selection.restricts(tool)
                && entry.after.iter().all(|after| past.shown.iter().any(|shown| after.restricts(shown)))
        })
    }

    fn applying(&self, tool: &Tool, arguments: Arguments, past: &Past) -> impl Iterator<Item = &Entry> {
        self.concerned(tool, arguments, past).filter_map(|(at, entry)| {
            let calls = past.counted.iter().filter(|place| **place == at).count();
            entry.limit.is_none_or(|limit| calls >= limit).then_some(entry)
        })
    }

    /// The strictest decision of any entry.
    fn verdict(&self, tool: &Tool, arguments: Arguments, past: &Past) -> Option<Decision> {
        let said = |entry: &Entry| {
            let decision = match entry.conduct {
                Conduct::Rule { decision, .. } | Conduct::HookSays(decision) => decision,
                Conduct::HookFails { is_let_through: false, .. } => Decision::Deny,
                _ => return None,
            };
            (decision != Decision::Allow || entry.selection.favours(tool)).then_some(decision)
        };
        self.applying(tool, arguments, past).filter_map(said).max()
    }
}
