//! Moving in from a client config, and daily use of the CLI.

mod check;
mod connect;
mod daily;
mod import;
mod in_place;
mod moving;
mod node_home;
mod pack;
mod protect;

use crate::support::*;

/// What these stories need beyond a [`Scratch`].
trait User {
    /// Saves a file in the user's folder.
    fn keeps(&self, path: &str, contents: impl std::fmt::Display) -> &Self;
    fn file(&self, path: &str) -> String;
    /// A mock as a client's config has it.
    fn server(&self, id: &str, tools: &[&str]) -> Value;
    fn upstream(&self, id: &str) -> Value;
}

impl User for Scratch {
    fn keeps(&self, path: &str, contents: impl std::fmt::Display) -> &Scratch {
        self.write(self.root.join(path), contents)
    }

    fn file(&self, path: &str) -> String {
        self.read(self.root.join(path))
    }

    fn server(&self, id: &str, tools: &[&str]) -> Value {
        let mut server = self.mock(id, json!({"tools": tools}));
        server.as_object_mut().unwrap().remove("id");
        server
    }

    fn upstream(&self, id: &str) -> Value {
        let upstreams = parsed(&self.read("mcp/expose.json"))["upstreams"].take();
        upstreams.as_array().unwrap().iter().find(|entry| entry["id"] == id).cloned().unwrap_or_default()
    }
}

#[track_caller]
fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
}
