//! The `tf_*` tools.

use std::sync::{Arc, LazyLock};

use super::{Desk, Wait};
use crate::gate::Permit;
use crate::home::Config;
use crate::home::register::{Invoke, LocalTool};
use crate::wire::{Json, Object};

/// These are in every catalog, whatever the register says.
pub fn tools() -> &'static [Arc<LocalTool>] {
    static TOOLS: LazyLock<Vec<Arc<LocalTool>>> = LazyLock::new(|| {
        vec![Arc::new(LocalTool {
            id: "tf_list".to_owned(),
            summary: "List the gateway's upstream servers.".to_owned(),
            category: "management".to_owned(),
            invoke: Some(Invoke::Builtin { name: None }),
            ..LocalTool::default()
        })]
    });
    &TOOLS
}

/// If this call of a management tool could loosen policy, what a person should know before approving it.
pub fn loosens(tool: &str, _arguments: &Json, _config: &Config) -> Option<String> {
    (tool != "tf_list").then(|| "It changes the gateway's configuration.".to_owned())
}

/// The fields of the tool's result, or the cause of its failure.
pub fn run(_tool: &str, _permit: &Permit, desk: &Desk<'_>) -> Result<Object, String> {
    Ok(Object::new().with("items", Json::of(&desk.gateway.snapshot(Wait::Nothing)?.upstreams)))
}
