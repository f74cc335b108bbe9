//! VS Code's `sandboxEnabled` and `sandbox`, in our terms.

use crate::wire::{Json, Object};

const SECTIONS: [&str; 2] = ["filesystem", "network"];
const DENIALS: [(&str, &str); 3] =
    [("filesystem", "denyRead"), ("filesystem", "denyWrite"), ("network", "deniedDomains")];

/// `server` with the denials of its file's own `sandbox`, which hold for each confined server in the file.
pub fn with_file_denials(server: &Json, of_file: &Object) -> Json {
    let Some(server) = server.to_object().filter(|server| server.flag("sandboxEnabled")) else {
        return server.clone();
    };
    let mut sandbox = server.object("sandbox");
    for (section, key) in DENIALS {
        let lists = [&sandbox, of_file].map(|rules| rules.object(section).get(key).cloned());
        // What is no list stays in as an item, so that it is reported and not dropped.
        let items =
            lists.into_iter().flatten().flat_map(|list| list.decode().unwrap_or_else(|_| vec![list.clone()]));
        let items = Vec::<Json>::from_iter(items);
        if !items.is_empty() {
            sandbox.set(section, sandbox.object(section).with(key, Json::of(&items)));
        }
    }
    server.with_some("sandbox", (!sandbox.is_empty()).then_some(sandbox)).into()
}

/// The server's `sandbox` as an upstream has it. One that is in our form already stays as it is.
pub fn translate(server: &Object) -> Option<Json> {
    let mut written = server.object("sandbox");
    let sections = SECTIONS.map(|section| written.remove(section));
    if server.get("sandboxEnabled").is_none_or(|flag| ["false", "null"].contains(&flag.text())) {
        return server.get("sandbox").filter(|_| sections.iter().all(Option::is_none)).cloned();
    }
    // In VS Code a confined server writes and reaches only what is listed.
    let strict = Object::new().with("onlyListedWrites", true).with("allowedDomains", Json::of(&[""; 0]));
    let sections = sections.iter().flatten().filter_map(Json::to_object);
    Some(sections.fold(strict.with_all(&written), |rules, section| rules.with_all(&section)).into())
}
