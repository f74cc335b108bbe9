//! `GET /api/NAME`: what the page shows. `assets/lib/types.js` has the shapes.

use std::io;

use serde_json::json;

use super::{Console, protection, tool_reports};
use crate::catalog::{Catalog, State};
use crate::common::text;
use crate::home::settings::Limits;
use crate::home::tickets::{LIFE, Ticket, Tickets};
use crate::home::{Config, file};
use crate::journal::{LogFile, Reader};
use crate::manage::entry_list::read_file;
use crate::manage::{self, Gateway, Result, Snapshot, Wait, approvals, refuse, running};
use crate::wire::{Json, Object};

const LOG_RECORDS: usize = 1000;
const LOGGED_ARGUMENT_CHARS: usize = 2000;

impl Console {
    /// `id` names the subject of a report that is about one thing.
    pub(super) fn report(&self, name: &str, id: &str) -> Result<Json> {
        let snapshot = self.handle.snapshot(Wait::Nothing)?;
        let (editor, catalog) = (self.editor(), &snapshot.catalog);
        Ok(match name {
            "status" => self.status(&snapshot).into(),
            "tools" => tool_reports::listing(catalog).with("edition", self.editions.of(catalog)).into(),
            "tool" => tool_reports::detail(catalog, id)?.into(),
            "tool_source" => Json::of(&editor.tool_source(id)?),
            "tool_script" => Json::of(&editor.tool_script_at(id)),
            "policy_script" => Json::of(&editor.policy_script(id)?),
            "server" => {
                let stderr = running::stderr_of(&snapshot, &running::gateways(&self.home), id).join("\n");
                let shown =
                    Object::of("stderr", text::visible_lines(&stderr)).with("isPinned", editor.is_pinned(id));
                shown.with_some("isSignedIn", self.is_signed_in(id)).into()
            }
            "server_tools" => Json::of(&tool_reports::qualified_names(catalog, id)),
            "sandbox" => protection::sandbox_of(&catalog.config, id).into(),
            "protection" => self.protection(&catalog.config).into(),
            "tickets" => {
                Tickets::new(&self.home).waiting().iter().map(|own| shown_ticket(own, catalog)).collect()
            }
            "ledger" => {
                json!({"grants": approvals::grants(&self.home)?, "marks": approvals::marks(&self.home)?})
                    .into()
            }
            "log" => {
                last_records(&catalog.config).map_err(|error| format!("the log cannot be read: {error}"))?
            }
            _ => return refuse(format!("there is no report {name:?}")),
        })
    }

    /// All that is small, and enough to tell when the rest has changed. A file that cannot be read is among the
    /// `problems`, and its part is left out.
    fn status(&self, snapshot: &Snapshot) -> Object {
        let (editor, catalog) = (self.editor(), &snapshot.catalog);
        let config = &catalog.config;
        let problems = config.problems.iter().map(|problem| {
            Object::of("path", &*problem.path)
                .with("text", config.mask(&problem.to_string()))
                .with("stopsCalls", problem.stops_calls)
        });
        // A console on its own leaves idle what another gateway runs.
        let running = running::gateways(&self.home);
        let servers = snapshot.upstreams.iter().map(|own| {
            let copy = running::best_copy(&running, &own.id, config).filter(|_| own.state == State::Idle);
            Json::of(copy.map_or(own, |copy| &copy.status))
        });
        let waiting = Tickets::new(&self.home).waiting().into_iter().map(|ticket| ticket.id);
        let unserved = protection::unserved(config).into_iter().map(|entry| entry.id);
        let length = LogFile::new(&self.home, &config.log).path().metadata().map_or(0, |file| file.len());
        Object::of("home", self.home.root())
            .with("edition", self.editions.of(catalog))
            .with("problems", problems.collect::<Json>())
            .with("warnings", Json::of(&catalog.warnings))
            .with("wrapped", Json::of(&config.wrapped))
            .with("servers", servers.collect::<Json>())
            .with("unserved", unserved.collect::<Json>())
            .with("upstreams", editor.upstreams().unwrap_or_default())
            .with("default", Json::of(&config.manifest.default))
            .with("policy", editor.policy_entries().unwrap_or_default())
            .with("waiting", waiting.collect::<Json>())
            .with("log", manage::log_row(&config.log).with("length", length))
            .with_some("settings", editor.settings().ok())
            .with_some("auth", read_file(&self.home, file::AUTH).ok())
            .with("defaultLimits", Json::of(&Limits::default()))
    }
}

/// Oldest first.
fn last_records(config: &Config) -> io::Result<Json> {
    let mut reader = Reader::open(LogFile::new(&config.home, &config.log), LOG_RECORDS)?;
    let lines = std::iter::from_fn(|| reader.next_line().transpose()).take(LOG_RECORDS);
    lines.filter_map(|line| line.map(|line| shown_record(&line)).transpose()).collect()
}

/// The arguments go as text, with every digit and nothing unseen, since they are what the person consents to.
fn shown_ticket(ticket: &Ticket, catalog: &Catalog) -> Object {
    let field = |(name, value): (&str, &Json)| {
        let shown = value.as_str().map_or_else(|| value.indented(2), Into::into);
        Json::of(&(text::visible(name), text::visible_lines(&shown), value.as_str().is_some()))
    };
    let [client, project, server] =
        [&ticket.client, &ticket.project, &ticket.server].map(|part| part.as_deref().map(text::visible));
    Object::of("id", &ticket.id)
        .with("tool", text::visible(&ticket.tool))
        .with("reason", text::visible_lines(&ticket.reason))
        .with("arguments", text::visible_lines(&ticket.arguments.indented(2)))
        .with("fields", ticket.arguments.fields().iter().map(field).collect::<Json>())
        .with("principal", &ticket.principal)
        .with_some("client", client)
        .with_some("project", project)
        .with_some("server", server)
        .with("expiresAt", ticket.issued_at + LIFE.as_secs())
        .with("canRemember", !ticket.grants.is_empty())
        .with_some("denial", manage::denial_of(ticket, catalog))
}

fn shown_record(line: &str) -> Option<Object> {
    let mut record: Object = serde_json::from_str(line).ok()?;
    let arguments = record.remove("arguments");
    let shown = |arguments: Json| text::visible(&text::shorten(arguments.text(), LOGGED_ARGUMENT_CHARS));
    Some(record.with_some("arguments", arguments.map(shown)))
}
