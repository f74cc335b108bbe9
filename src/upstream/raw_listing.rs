//! What a server has to offer: asking it, and remembering the answer for the next start.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::connection::await_answer;
use super::error::{ListError, RequestError};
use super::{Connection, Server};
use crate::common::Cancel;
use crate::home::expose::Launch;
use crate::home::{Home, edit};
use crate::wire::{Json, List, Object, code};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct RawListing {
    pub server: Server,
    lists: [Vec<Object>; 4],
}

impl RawListing {
    pub fn empty(server: Server) -> RawListing {
        RawListing { server, lists: Default::default() }
    }

    pub fn items(&self, list: List) -> &[Object] {
        &self.lists[list as usize]
    }

    /// Asks the server for `list`, which stays as it was if any page fails.
    pub fn refresh(
        &mut self,
        list: List,
        connection: &Connection,
        timeout: Duration,
        most: usize,
        cancel: &Cancel,
    ) -> Result<(), ListError> {
        // Some servers have tools and forget to say so.
        let is_declared = connection.server.has(list.capability())
            || (list == List::Tools && connection.server.capabilities.is_empty());
        let (mut items, mut keys, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let (mut next, mut bytes) = (is_declared.then(Object::new), 0);
        while let Some(params) = next {
            let answer = connection.ask(list.method(), params);
            let page = match await_answer(&answer, Instant::now() + timeout, cancel) {
                Ok(page) => page,
                Err(RequestError::Refused(error))
                    if error.code == code::METHOD_NOT_FOUND && cursors.is_empty() =>
                {
                    break;
                }
                Err(error) => {
                    let cause = error.describe(list.method());
                    return Err(ListError::NoPage(connection.router.secrets.mask(&cause)));
                }
            };
            bytes += page.size();
            if bytes > connection.bounds.bytes {
                return Err(ListError::TooManyBytes(list, connection.bounds.bytes));
            }
            let is_new =
                |item: &Object| item.str(list.key()).is_some_and(|key| keys.insert(key.into_owned()));
            items.extend(page.objects(list.field()).into_iter().filter(is_new));
            if items.len().max(cursors.len()) > most {
                return Err(ListError::TooManyItems(list, most));
            }
            let cursor = page.get("nextCursor").filter(|cursor| cursors.insert(Json::clone(cursor)));
            next = cursor.map(|cursor| Object::of("cursor", cursor));
        }
        self.lists[list as usize] = items;
        Ok(())
    }

    /// What the same launch offered last time. `None` also if the cache cannot be read.
    pub fn recall(home: &Home, launch: &Launch) -> Option<RawListing> {
        serde_json::from_str(&std::fs::read_to_string(cache(home, launch)).ok()?).ok()
    }

    /// In a read-only home nothing is remembered, which costs only time.
    pub fn remember(&self, home: &Home, launch: &Launch) {
        let lists: Json = self.lists.iter().map(Json::from_iter).collect();
        let whole = Json::from(Object::of("server", Json::of(&self.server)).with("lists", lists));
        let _ = edit::replace_unsynced(&cache(home, launch), whole.text().as_bytes());
    }
}

fn cache(home: &Home, launch: &Launch) -> PathBuf {
    home.state(format!("catalogs/{}.json", launch.fingerprint))
}
