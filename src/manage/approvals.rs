//! A person's answers: deciding a ticket, and listing and revoking the grants that a remembered yes leaves.

use serde::Serialize;

use super::ConfigEditor;
use crate::gate::Remember;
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

/// Lists every caller's grants, and takes out those that `should_revoke`. Returns the rest, and those taken out.
fn sort_grants(
    home: &Home,
    should_revoke: impl Fn(&ListedGrant) -> bool,
) -> Result<[Vec<ListedGrant>; 2], String> {
    let mut sorted = [Vec::new(), Vec::new()];
    let sorting = Ledger { home }.update_each(true, |principal, history| {
        history.grants.retain(|key, grant| {
            let about = grant.about.to_object().unwrap_or_default();
            let listed = ListedGrant {
                id: format!("{:.12}", crate::common::crypto::sha256(format!("{key}{principal}"))),
                tool: about.read("tool").unwrap_or_default(),
                server: about.read("server"),
                entry: about.read("entry").unwrap_or_default(),
                destination: about.read("destination"),
                principal: principal.to_owned(),
                until: grant.until.map(|millis| millis / 1000),
            };
            let is_revoked = should_revoke(&listed);
            sorted[usize::from(is_revoked)].push(listed);
            !is_revoked
        });
    });
    sorting.map(|()| sorted).map_err(|error| error.to_string())
}

pub fn grants(home: &Home) -> Result<Vec<ListedGrant>, String> {
    let [mut grants, _] = sort_grants(home, |_| false)?;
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
        let [_, revoked] = sort_grants(self.home, |grant| {
            which.is_none_or(|which| which == grant.id || which == grant.tool)
        })?;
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
