//! What only the operator may do to tickets and the ledger: decide a ticket, revoke a grant, and clear the marks.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{ConfigEditor, Result, refuse};
use crate::common::crypto;
use crate::gate::Remember;
use crate::home::Home;
use crate::home::tickets::{Ticket, Tickets};
use crate::run::{CallerRecord, Ledger};
use crate::wire::{Json, Object};

/// A grant as it is listed.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedGrant {
    pub id: String,
    pub tool: String,
    pub server: Option<String>,
    /// The entry that it answers, or `default`.
    pub entry: String,
    pub destination: Option<String>,
    pub principal: String,
    /// In seconds since 1970. `None` is for good.
    pub until: Option<u64>,
}

fn grant_id(principal: &str, key: &str) -> String {
    format!("{:.12}", crypto::sha256(format!("{key}{principal}")))
}

pub fn grants(home: &Home) -> Result<Vec<ListedGrant>> {
    let mut grants = Vec::new();
    for CallerRecord { principal, history, .. } in (Ledger { home }).read_all()? {
        grants.extend(history.grants.iter().map(|(key, grant)| ListedGrant {
            id: grant_id(&principal, key),
            principal: principal.clone(),
            until: grant.until.map(|millis| millis / 1000),
            ..grant.about.decode().unwrap_or_default()
        }));
    }
    let order =
        |grant: &ListedGrant| (grant.tool.clone(), grant.principal.clone(), grant.destination.clone());
    grants.sort_by_cached_key(order);
    Ok(grants)
}

/// Each tool whose result a caller was shown and an `after` waits for, with that caller.
pub fn marks(home: &Home) -> Result<BTreeSet<(String, String)>> {
    let mut marks = BTreeSet::new();
    for CallerRecord { principal, history, .. } in (Ledger { home }).read_all()? {
        marks.extend(history.marks.into_values().map(|mark| (mark.tool.id, principal.clone())));
    }
    Ok(marks)
}

impl ConfigEditor<'_> {
    /// Records a person's decision: a yes and for how long it holds, or with `None` a no.
    pub fn decide_ticket(&self, id: &str, answer: Option<Remember>) -> Result<Ticket> {
        let tickets = Tickets::new(self.home);
        let ticket = match answer {
            None | Some(Remember::Once) => tickets.decide(id, answer.is_some())?,
            Some(remember) => {
                let Ticket { tool, principal, project, grants, .. } = tickets.find(id)?;
                let Some(project) = project.filter(|_| !grants.is_empty()) else {
                    return refuse(format!(
                        "this call of {tool} can only be approved once: it needs a person each time"
                    ));
                };
                let home = &Home::launched_in(self.home.root(), project.as_ref());
                Ledger { home }.update(&principal, |history| history.remember(&grants, remember))?;
                // The grants answer the repeated call. An approved ticket would still work after they are revoked.
                tickets.discard(id)?
            }
        };
        self.journal.record("approval", Some(self.caller), || {
            let event = if answer.is_some() { "approved" } else { "denied" };
            let record = Object::of("tool", &ticket.tool).with("event", event).with("by", "ticket");
            record.with("ticket", id).with_some("remember", answer.as_ref().map(Json::of))
        });
        Ok(ticket)
    }

    /// Revokes the grant with this id, those of the tool with this name, or with `None` all.
    pub fn revoke_grants(&self, which: Option<&str>) -> Result<Vec<ListedGrant>> {
        // Reading first refuses a damaged ledger, which only `forget` may clear.
        let mut revoked = grants(self.home)?;
        revoked.retain(|grant| which.is_none_or(|which| which == grant.id || which == grant.tool));
        if let Some(which) = which.filter(|_| revoked.is_empty()) {
            return refuse(format!("no grant has the id or tool {which:?}; `toolfunnel grants` lists them"));
        }
        let ids = HashSet::<_>::from_iter(revoked.iter().map(|grant| &grant.id));
        Ledger { home: self.home }.update_each(true, |principal, history| {
            history.grants.retain(|key, _| !ids.contains(&grant_id(principal, key)));
        })?;
        for ListedGrant { tool, principal, .. } in &revoked {
            self.record("grant_revoke", Object::of("tool", tool).with("principal", principal));
        }
        Ok(revoked)
    }

    /// Forgets which results were shown in the home's project, or else in all. Returns to how many callers.
    pub fn forget(&self, is_for_all_projects: bool) -> Result<usize> {
        let mut callers = 0;
        Ledger { home: self.home }.update_each(is_for_all_projects, |_, history| {
            callers += usize::from(!history.marks.is_empty());
            history.marks.clear();
        })?;
        let project = (!is_for_all_projects).then(|| self.home.project_dir());
        self.record("forget", Object::new().with_some("project", project.as_deref()));
        Ok(callers)
    }
}
