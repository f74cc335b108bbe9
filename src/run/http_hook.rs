//! Runs a hook of the type `http`.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::{Captures, Regex};

use super::SystemIo;
use crate::common::http;
use crate::gate::HookOutput;
use crate::os::Ending;
use crate::wire::Json;

impl SystemIo<'_> {
    /// Errors leave the URL out, since it may hold a key.
    pub(super) fn post(
        &self,
        url: &str,
        headers: &BTreeMap<String, String>,
        allowed: &[String],
        input: &Json,
        timeout: Duration,
    ) -> Result<HookOutput, String> {
        let unreachable = |error: ureq::Error| match error {
            ureq::Error::Timeout(_) => Ending::TimedOut(timeout).to_string(),
            other => format!("could not be reached: {}", other.to_string().replace(url, "its URL")),
        };
        let _slot = self.runner.processes.take(1, self.runner.cancel).ok_or("was cancelled")?;
        let agent = http::agent(url).map_err(|cause| format!("cannot start: {cause}"))?;
        let request =
            agent.post(url).config().timeout_global(Some(timeout)).build().content_type("application/json");
        let request = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, with_variables(value, allowed)));
        let mut response = request.send(input.text()).map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(format!("answered with HTTP status {}", response.status().as_u16()));
        }
        let limit = self.runner.config.settings.limits.output_bytes.get() as u64;
        let body = response.body_mut().with_config().limit(limit).read_to_string().map_err(unreachable)?;
        // A login page or a proxy's greeting is no verdict.
        if !body.trim().is_empty() && !body.trim_start().starts_with('{') {
            return Err("answered with something other than a JSON object".to_owned());
        }
        Ok(HookOutput { stdout: body, ..HookOutput::default() })
    }
}

/// As in Claude Code, `$VAR` and `${VAR}` become empty unless the entry allows that variable.
fn with_variables(value: &str, allowed: &[String]) -> String {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)\}|\$(\w+)").expect("the regex is valid"));
    let lookup = |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        std::env::var(name).ok().filter(|_| allowed.iter().any(|allowed| allowed == name)).unwrap_or_default()
    };
    REFERENCE.replace_all(value, lookup).into_owned()
}
