//! Which upstream of the home a client's server is, or would become.

use super::clients::{Client, Server};
use crate::wire::Object;
use crate::wire::scan::Tree;

/// With the same values for these, two entries reach the same server.
pub const TARGET: [&str; 3] = ["command", "args", "url"];

/// The id for `server`, and the entry that has it already, if `fits` takes one. A server whose name another
/// upstream has is called `<name>-<client>`, and then numbered.
pub fn upstream_for<'a>(
    upstreams: &'a [(String, Object)],
    client: Client,
    server: &Server,
    fits: impl Fn(&Object) -> bool,
) -> (String, Option<&'a Object>) {
    let holder = |id: &String| upstreams.iter().find(|(known, _)| known == id).map(|(_, entry)| entry);
    let qualified = format!("{}-{}", server.place.name, client.name());
    let numbered = (2..).map(|number| format!("{qualified}-{number}"));
    let mut ids = [server.place.name.clone(), qualified.clone()].into_iter().chain(numbered);
    let id = server.protected_as.clone().or_else(|| ids.find(|id| holder(id).is_none_or(&fits)));
    let id = id.expect("the ids never end");
    (id.clone(), holder(&id))
}

/// Whether two entries have the same values for all of `keys`.
pub fn agree(keys: &[&str], a: &Object, b: &Object) -> bool {
    keys.iter().all(|key| {
        let value = |entry: &Object| {
            let value = entry.get(key).map(|value| Tree::of(value).canonical());
            value.filter(|value| *key != "args" || value.text() != "[]")
        };
        value(a) == value(b)
    })
}
