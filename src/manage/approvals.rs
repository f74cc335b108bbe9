//! A person's answers: deciding a ticket, and listing and revoking the grants that a remembered yes leaves.

use std::collections::HashSet;

use serde::Serialize;

use super::ConfigEditor;
use crate::gate::{Grant, Remember};
use crate::home::Home;
use crate::home::tickets::{Ticket, Tickets};
use crate::run::Ledger;
use crate::wire::{Json, Object};

/// A grant as it is listed.
#[derive(Debug, Serialize)]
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

impl ListedGrant {
    fn new(principal: &str, key: &str, grant: &Grant) -> ListedGrant {
        let about = grant.about.to_object().unwrap_or_default();
        ListedGrant {
            id: format!("{:.12}", crate::common::crypto::sha256(format!("{key}{principal}"))),
            tool: about.read("tool").unwrap_or_default(),
            server: about.read("server"),
            entry: about.read("entry").unwrap_or_default(),
            destination: about.read("destination"),
            principal: principal.to_owned(),
            until: grant.until.map(|millis| millis / 1000),
        }
    }
}

pub fn grants(home: &Home) -> Result<Vec<ListedGrant>, String> {
    let mut grants = Vec::new();
    for (principal, history) in (Ledger { home }).read_all().map_err(|error| error.to_string())? {
        grants.extend(history.grants.iter().map(|(key, grant)| ListedGrant::new(&principal, key, grant)));
    }
    grants.sort_by(|a, b| {
        (&a.tool, &a.principal, &a.destination).cmp(&(&b.tool, &b.principal, &b.destination))
    });
    Ok(grants)
}

impl ConfigEditor<'_> {
    /// Records a person's decision: a yes and for how long it holds, or with `None` a no.
    pub fn decide_ticket(&self, id: &str, answer: Option<Remember>) -> Result<Ticket, String> {
        let tickets = Tickets::new(self.home);
        let ticket = match answer {
            None | Some(Remember::Once) => tickets.decide(id, answer.is_some()),
            Some(remember) => {
                let Ticket { tool, principal, project, grants, .. } =
                    tickets.find(id).map_err(|error| error.to_string())?;
                let Some(project) = project.filter(|_| !grants.is_empty()) else {
                    return Err(format!(
                        "this call of {tool} can only be approved once: it needs a person each time"
                    ));
                };
                let ledger = Ledger { home: self.home };
                let granted = ledger
                    .update_for(project.as_ref(), &principal, |history| history.remember(&grants, remember));
                granted.map_err(|error| error.to_string())?;
                // The grants answer the repeat, so an approved ticket would only outlast their revoking.
                tickets.discard(id)
            }
        };
        let ticket = ticket.map_err(|error| error.to_string())?;
        self.journal.record("approval", Some(self.caller), || {
            let event = if answer.is_some() { "approved" } else { "denied" };
            let record = Object::new().with("tool", &ticket.tool).with("event", event).with("by", "ticket");
            record.with("ticket", id).with_some("remember", answer.map(|remember| Json::of(&remember)))
        });
        Ok(ticket)
    }

    /// Revokes the grant with this id, those of the tool with this name, or with `None` all.
    pub fn revoke_grants(&self, which: Option<&str>) -> Result<Vec<ListedGrant>, String> {
        // Reading first refuses a damaged ledger, which only `forget` may clear.
        let mut revoked = grants(self.home)?;
        revoked.retain(|grant| which.is_none_or(|which| which == grant.id || which == grant.tool));
        let ids = HashSet::<&String>::from_iter(revoked.iter().map(|grant| &grant.id));
        let revoking = Ledger { home: self.home }.update_each(true, |principal, history| {
            history.grants.retain(|key, grant| !ids.contains(&ListedGrant::new(principal, key, grant).id));
        });
        revoking.map_err(|error| error.to_string())?;
        for grant in &revoked {
            self.record(
                "grant_revoke",
                Object::new().with("tool", &grant.tool).with("principal", &grant.principal),
            );
        }
        match which {
            Some(which) if revoked.is_empty() => {
                Err(format!("no grant has the id or tool {which:?}; `toolfunnel grants` lists them"))
            }
            _ => Ok(revoked),
        }
    }
}
