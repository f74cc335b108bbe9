//! What a program that embeds the gateway supplies in code, in place of files.

use std::sync::Arc;

use super::Config;
use super::expose::UpstreamEntry;
use super::offer::LocalOffer;
use super::register::LocalTool;
use super::settings::Settings;
use super::state::{Dials, ToolState};
use crate::common::Cancel;
use crate::wire::{Json, Object, Outcome};

/// Puts a request to the calling client, and waits for its answer.
pub type AskClient<'a> = &'a dyn Fn(&str, Object) -> Outcome;

type Function = dyn Fn(&Json, AskClient<'_>, &Cancel) -> Outcome + Send + Sync;

/// A tool, resource or prompt that is a Rust closure. It takes the arguments that the gate permitted.
#[derive(Clone)]
pub struct Code(pub Arc<Function>);

impl std::fmt::Debug for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Code")
    }
}

/// These replace the home's upstreams and register. Its policy still applies.
#[derive(Clone, Debug, Default)]
pub struct Given {
    pub upstreams: Vec<UpstreamEntry>,
    pub tools: Vec<Arc<LocalTool>>,
    pub offers: Vec<Arc<LocalOffer>>,
    /// The name and version of a plain server, which lists `tools` and nothing else.
    pub plain_server: Option<(String, String)>,
}

impl Given {
    /// The loader takes `upstreams` itself, since it must expand them.
    pub(super) fn apply_to(&self, config: &mut Config) {
        config.tools.clone_from(&self.tools);
        config.offers.clone_from(&self.offers);
        if let Some((name, version)) = self.plain_server.clone() {
            config.settings = Arc::new(Settings {
                server_name: Some(name),
                server_version: Some(version),
                ..Settings::default()
            });
            let hot = self
                .tools
                .iter()
                .map(|tool| (tool.id.clone(), Dials { hot: Some(true), ..Dials::default() }));
            config.tool_state = Arc::new(ToolState { dials: hot.collect(), passthrough: None });
            config.has_meta_tools = false;
        }
    }
}
