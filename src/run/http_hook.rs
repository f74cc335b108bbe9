//! Runs a hook of the type `http`.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::{Captures, Regex};
use ureq::http::Method;

use super::{RunError, SystemIo};
use crate::common::TlsFiles;
use crate::common::http::{self, HttpError, Url};
use crate::gate::{HookFault, HookOutput};
use crate::home::regex;
use crate::os::Ending;
use crate::wire::Json;

impl SystemIo<'_> {
    pub(super) fn post(
        &self,
        url: &str,
        headers: &BTreeMap<String, String>,
        allowed: &[String],
        input: &Json,
        timeout: Duration,
    ) -> Result<HookOutput, HookFault> {
        let failure = |error: HttpError| match error {
            HttpError::Failed { error: ureq::Error::Timeout(_), .. } => Ending::TimedOut(timeout).to_string(),
            HttpError::Failed { error, .. } => format!("could not be reached: {}", http::explain(&error)),
            HttpError::Compressed { .. } => format!("failed: {error}"),
            other => format!("cannot start: {other}"),
        };
        let _slot = self.runner.processes.take(1, self.runner.cancel).ok_or(RunError::Cancelled)?;
        let url = Url::parse(url).map_err(failure)?;
        let values = Vec::from_iter(headers.values().map(|value| with_variables(value, allowed)));
        let mut sent = vec![("content-type", "application/json")];
        sent.extend(headers.keys().zip(&values).map(|(name, value)| (name.as_str(), value.as_str())));
        let mut response = http::send(Method::POST, &url, &sent, input.text(), timeout, &TlsFiles::default())
            .map_err(failure)?;
        if !response.status().is_success() {
            return Err(format!("answered with HTTP status {}", response.status().as_u16()).into());
        }
        let limit = self.runner.config.settings.limits.output_bytes.get() as u64;
        let body = response.body_mut().with_config().limit(limit).read_to_string();
        let body = body.map_err(|error| failure(HttpError::Failed { url: Box::new(url), error }))?;
        // A login page or a proxy's greeting is no verdict.
        if !body.trim().is_empty() && !body.trim_start().starts_with('{') {
            return Err("answered with something other than a JSON object".into());
        }
        Ok(HookOutput { stdout: body, ..HookOutput::default() })
    }
}

/// As in Claude Code, `$VAR` and `${VAR}` become empty unless the entry allows that variable.
fn with_variables(value: &str, allowed: &[String]) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\{(\w+)\}|\$(\w+)"));
    let lookup = |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        std::env::var(name).ok().filter(|_| allowed.iter().any(|allowed| allowed == name)).unwrap_or_default()
    };
    REFERENCE.replace_all(value, lookup).into_owned()
}
