//! Moving in and out: the config files of MCP clients, protecting and importing their servers, and packing a home.

pub mod clients;
pub mod connect;
pub mod import;
mod moving;
pub mod pack;
pub mod protect;
mod rules;
pub mod shared_gateway;
mod trial;

use std::sync::Arc;

use self::clients::Server;
use self::clients::entry::Launcher;
use crate::home::Config;
use crate::home::manifest::Entry;
use crate::manage::entry_list::{POLICY, UPSTREAMS};
use crate::manage::{ConfigEditor, Result, refuse};
use crate::wire::Object;
use crate::wire::scan::Tree;

/// With the same values for these, two entries reach the same server.
const TARGET: [&str; 3] = ["command", "args", "url"];

/// One run of `protect`, `import` or `connect`. A dry run reports what a real one would, since it remembers what it
/// would have added.
pub struct Setup<'a> {
    editor: ConfigEditor<'a>,
    launcher: Launcher,
    is_dry_run: bool,
    /// Whether servers that have no `sandbox` are given one.
    confines: bool,
    is_logging: bool,
    /// As it was when the run began.
    config: Arc<Config>,
    /// The home's entries by their ids, with those that this run adds.
    upstreams: Vec<(String, Object)>,
    policy: Vec<(String, Object)>,
    /// The ids of the hooks that this run adds.
    pub new_hooks: Vec<String>,
}

/// What became of the servers of one file, and what is to be said of it as a whole.
#[derive(Default)]
pub struct FileReport<T> {
    pub servers: Vec<T>,
    pub notes: Vec<String>,
}

impl<'a> Setup<'a> {
    pub fn new(editor: ConfigEditor<'a>, is_dry_run: bool) -> Result<Setup<'a>> {
        let config = editor.catalog()?.config.clone();
        Ok(Setup {
            editor,
            launcher: Launcher::new(editor.home)?,
            is_dry_run,
            confines: false,
            is_logging: config.log.enabled,
            config,
            upstreams: UPSTREAMS.read(editor.home)?,
            policy: POLICY.read(editor.home)?,
            new_hooks: Vec::new(),
        })
    }

    /// For a run that makes a client depend on the gateway, which must then have a valid policy.
    pub fn for_clients(editor: ConfigEditor<'a>, is_dry_run: bool, confines: bool) -> Result<Setup<'a>> {
        match editor.catalog()?.config.policy_fault() {
            Some(fault) => refuse(format!("the gateway would refuse every call: {fault}")),
            None => Ok(Setup { confines, ..Setup::new(editor, is_dry_run)? }),
        }
    }

    /// The id for `server`, and the upstream that has this id already, if any. The id is the server's name, unless an
    /// upstream that `fits` refuses has that name. Then it is `<name>-<client>`, with a number if need be.
    fn find_upstream(&self, server: &Server, fits: impl Fn(&Object) -> bool) -> (String, Option<&Object>) {
        let qualified = format!("{}-{}", server.place.name, server.client.name());
        let numbered = (2..).map(|number| format!("{qualified}-{number}"));
        let mut ids = [server.place.name.clone(), qualified.clone()].into_iter().chain(numbered);
        let free = || ids.find(|id| by_id(&self.upstreams, id).is_none_or(&fits));
        let id = server.protected_as.clone().or_else(free).expect("the ids never end");
        (id.clone(), by_id(&self.upstreams, &id))
    }

    /// [`Setup::find_upstream`] for the funnel, where any upstream with the same target will do.
    fn funnel_upstream(&self, server: &Server) -> (String, Option<&Object>) {
        self.find_upstream(server, |known| agree(&TARGET, &server.upstream, known))
    }

    fn remember_upstream(&mut self, id: &str, entry: Object) {
        match self.upstreams.iter_mut().find(|(known, _)| known == id) {
            Some((_, known)) => *known = entry,
            None => self.upstreams.push((id.to_owned(), entry)),
        }
    }

    fn in_force(&self, id: &str) -> Option<&Arc<Entry>> {
        self.config.manifest.entries.iter().find(|entry| entry.id == id && self.config.is_on(entry))
    }
}

fn by_id<'a>(entries: &'a [(String, Object)], id: &str) -> Option<&'a Object> {
    entries.iter().find(|(known, _)| known == id).map(|(_, entry)| entry)
}

/// Whether two entries have the same values for all of `keys`.
fn agree(keys: &[&str], a: &Object, b: &Object) -> bool {
    let value = |entry: &Object, key: &str| {
        let value = entry.get(key).map(|value| Tree::of(value).canonical());
        value.filter(|value| key != "args" || value.text() != "[]")
    };
    keys.iter().all(|key| value(a, key) == value(b, key))
}
