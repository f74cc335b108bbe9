//! Redaction of what belongs to no judged call. Every `redact` rule applies to it, whatever its matcher.

use std::sync::Arc;

use crate::gate::Redactor;
use crate::home::Config;
use crate::upstream::News;
use crate::wire::{Message, meta};

/// A notification's params that only select its receiver. The client gets its own values for them.
const ADDRESSES: [(&str, &str); 3] = [
    ("notifications/progress", meta::PROGRESS),
    ("notifications/resources/updated", "uri"),
    ("notifications/cancelled", "requestId"),
];

pub fn by_all_rules(config: &Config) -> Redactor<'_> {
    Redactor::new(config.manifest.entries.iter().filter(|entry| config.is_on(entry)).map(Arc::as_ref))
}

/// Redacts an upstream's request or notification. This runs on the thread that read it, so a large one
/// delays only its own upstream.
pub fn of_news(mut news: News, config: &Config) -> News {
    if let News::Message {
        message: Message::Request { method, params, .. } | Message::Notification { method, params },
        ..
    } = &mut news
    {
        let address = ADDRESSES.into_iter().find(|(known, _)| known == method);
        let address = address.and_then(|(_, key)| Some((key, params.get(key)?.clone())));
        *params = by_all_rules(config).fields(std::mem::take(params));
        address.into_iter().for_each(|(key, value)| params.set(key, value));
    }
    news
}
