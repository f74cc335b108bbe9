//! Whether a call that waits for approval would still run, since policy may have changed after it was asked.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::common::{Cancel, Slots};
use crate::gate::{Caller, Ruling, ToolPolicy};
use crate::home::Config;
use crate::home::manifest::Kind;
use crate::home::tickets::Ticket;
use crate::run::{Runner, SystemIo};

/// Why the call would now be refused, as far as rules can tell: no hook runs. `None` also for a tool that only
/// another gateway has.
pub fn denial_of(ticket: &Ticket, catalog: &Catalog) -> Option<String> {
    let (tool, caller): (_, Caller) = (catalog.find(&ticket.tool)?, ticket.caller.as_ref()?.decode().ok()?);
    if !tool.is_enabled || tool.held.is_some() {
        return Some("The tool is switched off or held back.".to_owned());
    }
    let mut config = Config::clone(&catalog.config);
    config.home = config.home.launched_in(caller.project.as_ref()?.into());
    Arc::make_mut(&mut config.manifest).entries.retain(|entry| !matches!(entry.kind, Kind::Hook(_)));
    let (caller, (_guard, cancel)) = (Arc::new(caller), Cancel::new());
    let runner = Runner { config: &config, processes: &Slots::new(1), cancel: &cancel };
    let io = SystemIo { runner, caller: &caller, call_number: 0, roots: &[], loosens: &|_| None };
    let judgement =
        ToolPolicy::new(&config, &tool.identity).judge(&caller, ticket.arguments.clone(), true, &io);
    // The default is left out, since a hook may decide in its place.
    match judgement.ruling {
        Ruling::Deny(refusal) if judgement.decisive.is_some() => Some(config.mask(&refusal.message)),
        _ => None,
    }
}
