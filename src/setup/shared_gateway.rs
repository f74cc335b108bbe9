//! Pointing a client at a gateway that runs elsewhere, over HTTP.

use std::path::Path;

use super::clients::{Changes, Client, ClientConfig, ConfigFile, Edited, FUNNEL, entry, in_file};
use super::trial;
use crate::home::Config;
use crate::manage::{Result, refuse, upstreams};
use crate::wire::Object;

/// Gives a client the gateway at `url`, once that has answered.
pub fn connect(
    config: &Config,
    file: &ConfigFile,
    url: &str,
    token_file: Option<&Path>,
    is_dry_run: bool,
) -> Result<Edited> {
    let client_config = ClientConfig::open(&config.home, file)?;
    if token_file.is_some() && file.project.is_some() {
        let path = file.path.display();
        return refuse(format!("{path} may be shared with others, so no token goes into it"));
    }
    let token = token_file.map(|path| std::fs::read_to_string(path).map_err(|error| in_file(path, error)));
    let bearer = |token: String| format!("Bearer {}", token.trim_start_matches('\u{feff}').trim());
    let headers = token.transpose()?.map(|token| Object::of("Authorization", bearer(token)));
    let (kind, url_key, headers_key) = match file.client {
        Client::ClaudeCode | Client::Gemini | Client::VsCode => (Some("http"), "url", "headers"),
        Client::Codex => (None, "url", "http_headers"),
        Client::Cursor => (None, "url", "headers"),
        Client::OpenCode => (Some("remote"), "url", "headers"),
        Client::Windsurf => (None, "serverUrl", "headers"),
        Client::ClaudeDesktop => {
            return refuse("Claude Desktop takes a URL only as a connector, in its settings");
        }
    };
    // A token must not follow the entry to another address.
    let funnel = entry::without(&client_config.old_funnel(true)?, &[headers_key]);
    let funnel = funnel.with_some("type", kind).with(url_key, url).with_some(headers_key, headers.as_ref());

    let mut upstream = Object::of("id", FUNNEL).with("url", url).with_some("headers", headers.as_ref());
    upstreams::checked(&upstream)?;
    // Without a token, the client signs in by itself.
    if let Err(error) = trial::run(config, &mut upstream, false)
        && (headers.is_some() || !error.needs_sign_in())
    {
        return refuse(format!("the gateway at that URL was not added: {error}"));
    }
    Ok(client_config.apply(Changes { funnel: Some(funnel), ..Changes::default() }, is_dry_run)?)
}
