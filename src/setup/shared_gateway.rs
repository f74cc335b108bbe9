//! Pointing a client at a gateway that runs elsewhere, over HTTP.

use std::path::Path;

use super::clients::connection::{Changes, Connection, NAME};
use super::clients::{Client, FileError};
use super::trial;
use crate::home::Config;
use crate::manage::upstreams;
use crate::wire::Object;

/// The change that gives a client the gateway at `url`, once that has answered.
pub fn connect(
    config: &Config,
    connection: &Connection<'_>,
    url: &str,
    token_file: Option<&Path>,
) -> Result<Changes<'static>, String> {
    let file = connection.file;
    if token_file.is_some() && file.is_of_project() {
        return Err(format!("{} may be shared with others, so no token goes into it", file.path.display()));
    }
    let token =
        token_file.map(|path| std::fs::read_to_string(path).map_err(|error| FileError::new(path, error)));
    let bearer =
        token.transpose()?.map(|token| format!("Bearer {}", token.trim_start_matches('\u{feff}').trim()));
    let headers = bearer.map(|bearer| Object::new().with("Authorization", bearer));
    let (kind, url_key, headers_key) = match file.client {
        Client::ClaudeCode | Client::Gemini | Client::VsCode => (Some("http"), "url", "headers"),
        Client::Codex => (None, "url", "http_headers"),
        Client::Cursor => (None, "url", "headers"),
        Client::OpenCode => (Some("remote"), "url", "headers"),
        Client::Windsurf => (None, "serverUrl", "headers"),
        Client::ClaudeDesktop => {
            return Err("Claude Desktop takes a URL only as a connector, in its settings".to_owned());
        }
    };
    let mut entry = connection.old_funnel(true)?.with_some("type", kind).with(url_key, url);
    // A token must not follow the entry to another address.
    entry.remove(headers_key);

    let upstream = Object::new().with("id", NAME).with("url", url).with_some("headers", headers.as_ref());
    match trial::run(config, &upstreams::checked(&upstream)?) {
        // The client signs in by itself.
        Err(error) if headers.is_none() && error.needs_sign_in() => {}
        Err(error) => return Err(format!("the gateway at that URL was not added: {error}")),
        Ok(_) => {}
    }
    Ok(Changes { funnel: Some(entry.with_some(headers_key, headers)), ..Changes::default() })
}
