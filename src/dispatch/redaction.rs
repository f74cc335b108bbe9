//! Redaction of what belongs to no judged call. Every `redact` rule applies to it, whatever its matcher.

use std::sync::Arc;

use crate::gate::Redactor;
use crate::home::Config;
use crate::home::manifest::Kind;
use crate::upstream::UpstreamEvent;
use crate::wire::{Json, List, Message, Outcome, meta};

/// A notification's params that only select its receiver. The client gets its own values for them.
const ADDRESSES: [(&str, &str); 3] = [
    ("notifications/progress", meta::PROGRESS),
    ("notifications/resources/updated", "uri"),
    ("notifications/cancelled", "requestId"),
];

pub fn by_all_rules(config: &Config) -> Redactor<'_> {
    let rules = config.manifest.entries.iter().filter(|entry| matches!(entry.kind, Kind::Redact(_)));
    Redactor::new(rules.filter(|entry| config.is_on(entry)).map(Arc::as_ref))
}

/// For what an upstream printed or said as it failed.
pub fn of_text(text: String, config: &Config) -> String {
    by_all_rules(config).text(&text).unwrap_or(text)
}

/// For the log, which gets neither what a rule matches nor an upstream's credentials.
pub fn of_arguments(arguments: &Json, config: &Config) -> Json {
    let launches = config.upstreams.iter().flat_map(|upstream| &upstream.launch);
    by_all_rules(config)
        .and_texts(launches.flat_map(|launch| launch.secrets.credentials()))
        .free_form(arguments)
}

/// An answer, which may be a page of `list`. That keeps what a client needs to go on: its cursor, and the names of tools and prompts.
pub fn of_answer(list: Option<List>, outcome: Outcome, redactor: &Redactor<'_>) -> Outcome {
    let (Some(list), Ok(page), false) = (list, &outcome, redactor.is_empty()) else {
        return redactor.outcome(outcome);
    };
    let mut rest = page.clone();
    let (_, cursor) = (rest.remove(list.field()), rest.remove("nextCursor"));
    let redacted = page.objects(list.field()).into_iter().map(|item| {
        let name = item.get("name").filter(|_| list.key() == "name").cloned();
        redactor.fields(item).with_some("name", name)
    });
    Ok(redactor.fields(rest).with(list.field(), redacted.collect::<Json>()).with_some("nextCursor", cursor))
}

/// Redacts an upstream's request or notification. This runs on the thread that read it, so a large one
/// delays only its own upstream.
pub fn of_event(mut event: UpstreamEvent, config: &Config) -> UpstreamEvent {
    if let UpstreamEvent::Message {
        message: Message::Request { method, params, .. } | Message::Notification { method, params },
        ..
    } = &mut event
    {
        let address = ADDRESSES.into_iter().find(|(known, _)| known == method);
        let address = address.and_then(|(_, key)| Some((key, params.get(key)?.clone())));
        *params = by_all_rules(config).fields(std::mem::take(params));
        address.into_iter().for_each(|(key, value)| params.set(key, value));
    }
    event
}
