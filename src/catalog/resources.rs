//! The prompts, resources and templates of all upstreams, merged, each with the upstream that owns it.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Catalog, Identity, Listings, View};
use crate::home::Config;
use crate::home::expose::Upstream;
use crate::home::offer::LocalOffer;
use crate::wire::{List, Object};

/// One item of a merged list.
pub struct Offer {
    pub upstream: Arc<Upstream>,
    /// The item's name, URI or template at its upstream.
    pub own_key: String,
    key: String,
    item: Object,
}

/// One merged list.
#[derive(Default)]
pub struct Offers {
    all: Vec<Offer>,
    by_key: HashMap<String, usize>,
}

impl Offers {
    /// An item whose key is taken gets another, which names its upstream.
    pub fn merge(config: &Config, listings: &Listings, list: List) -> Offers {
        let mut merged = Offers::default();
        for (upstream, parsed) in listings {
            for item in &parsed.others[list as usize] {
                let (id, own_key) =
                    (&upstream.entry.id, item.str(list.key()).unwrap_or_default().into_owned());
                let keys = match list {
                    List::Prompts => [upstream.entry.qualify(&own_key), Identity::claude_name(id, &own_key)],
                    _ => [own_key.clone(), format!("toolfunnel://{id}/{own_key}")],
                };
                let is_free =
                    |key: &String| !merged.by_key.contains_key(key) && local(config, list, key).is_none();
                if let Some(key) = keys.into_iter().find(is_free) {
                    merged.by_key.insert(key.clone(), merged.all.len());
                    let item = item.clone().with(list.key(), &key);
                    merged.all.push(Offer { upstream: Arc::clone(upstream), own_key, key, item });
                }
            }
        }
        merged
    }
}

fn local<'a>(config: &'a Config, list: List, key: &str) -> Option<&'a Arc<LocalOffer>> {
    config.offers.iter().find(|offer| offer.list == list && offer.key == key)
}

impl Catalog {
    pub fn local_offer(&self, list: List, key: &str) -> Option<&Arc<LocalOffer>> {
        local(&self.config, list, key)
    }

    /// The upstream's item that is listed under `key`.
    pub fn offer(&self, list: List, key: &str) -> Option<&Offer> {
        let Offers { all, by_key } = &self.offers[list as usize];
        by_key.get(key).map(|&at| &all[at])
    }

    /// The upstream that has `uri`, and what it is called there.
    pub fn owner_of(&self, uri: &str) -> Option<(&Arc<Upstream>, String)> {
        if let Some(offer) = self.offer(List::Resources, uri) {
            return Some((&offer.upstream, offer.own_key.clone()));
        }
        let templates = &self.offers[List::Templates as usize].all;
        let fitting = templates.iter().rev().filter_map(|offer| Some((fixed_bytes(&offer.key, uri)?, offer)));
        if let Some((_, offer)) = fitting.max_by_key(|(fixed, _)| *fixed) {
            return Some((&offer.upstream, uri[offer.key.len() - offer.own_key.len()..].to_owned()));
        }
        // A tool's result may link to a resource that is in no list. Its scheme can still tell whose it is.
        let scheme = uri.split_inclusive(':').next()?;
        let listed = self.offers[List::Resources as usize].all.iter().chain(templates);
        let mut owners =
            listed.filter(|offer| offer.own_key.starts_with(scheme)).map(|offer| &offer.upstream);
        let owner = owners.next()?;
        owners.all(|other| Arc::ptr_eq(other, owner)).then(|| (owner, uri.to_owned()))
    }
}

/// The total length of the fixed parts of `template`, if `uri` has them all in order.
fn fixed_bytes(template: &str, uri: &str) -> Option<usize> {
    let mut parts =
        template.split('{').map(|part| part.split_once('}').map_or(part, |(_variable, fixed)| fixed));
    let first = parts.next()?;
    let (mut rest, mut fixed) = (uri.strip_prefix(first)?, first.len());
    if let Some(last) = parts.next_back() {
        (rest, fixed) = (rest.strip_suffix(last)?, fixed + last.len());
    } else if !rest.is_empty() {
        return None;
    }
    for part in parts {
        (rest, fixed) = (rest.split_once(part)?.1, fixed + part.len());
    }
    Some(fixed)
}

impl View<'_> {
    /// Whether the caller may use `list` of this upstream.
    pub fn admits_list(&self, upstream: &Upstream, list: List) -> bool {
        !self.is_narrowed() || self.admits(&Identity::of_method(&upstream.entry, list.use_method()))
    }

    /// The items of a list result.
    pub fn items(&self, list: List) -> Vec<Object> {
        if list == List::Tools {
            return self.listed_tools();
        }
        let admits_local = self.admits(&Identity::of_local_offers(list));
        let local = self.catalog.config.offers.iter().filter(|offer| offer.list == list && admits_local);
        let others = self.catalog.offers[list as usize]
            .all
            .iter()
            .filter(|offer| self.admits_list(&offer.upstream, list));
        local.map(|offer| &offer.item).chain(others.map(|offer| &offer.item)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_fits_by_its_fixed_parts() {
        assert_eq!(fixed_bytes("db://{table}/rows/{id}.json", "db://a/rows/7.json"), Some(16));
        assert_eq!(fixed_bytes("file:///{+path}", "file:///a/b"), Some(8));
        assert_eq!(fixed_bytes("db://{table}/rows/{id}", "db://a/columns/7"), None);
        assert_eq!(fixed_bytes("db://a", "db://ab"), None);
    }
}
