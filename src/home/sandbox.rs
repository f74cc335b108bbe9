//! The `sandbox` of an upstream or a local tool.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ConfigError::{self, Invalid};
use super::expose::{Endpoint, Launch, Process};
use super::{Config, Home, Variables, jsonc};
use crate::wire::Json;

/// `true`, `false`, or rules. It holds `None` for `false`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Json")]
pub struct SandboxSetting(pub Option<SandboxRules>);

impl Default for SandboxSetting {
    fn default() -> SandboxSetting {
        SandboxSetting(Some(SandboxRules::default()))
    }
}

impl TryFrom<Json> for SandboxSetting {
    type Error = ConfigError;

    fn try_from(value: Json) -> Result<SandboxSetting, ConfigError> {
        if let Ok(is_on) = value.decode::<bool>() {
            return Ok(SandboxSetting(is_on.then(SandboxRules::default)));
        } else if !value.is_object() {
            return Err(r#""sandbox" must be true, false or an object"#.into());
        }
        let mut rules: SandboxRules = jsonc::parse_entry(&value).map_err(|cause| cause.within("sandbox"))?;
        if let Some(path) = rules.paths_mut().find(|path| path.is_empty() || path.contains('*')) {
            return Err(Invalid(format!("sandbox: {path:?} must name one file or folder")));
        } else if rules.allowed_domains.is_none() && !rules.denied_domains.is_empty() {
            return Err(r#"sandbox: "deniedDomains" needs "allowedDomains""#.into());
        }
        Ok(SandboxSetting(Some(rules)))
    }
}

/// What is added to the default reach, and taken from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SandboxRules {
    pub allow_read: Vec<String>,
    pub allow_write: Vec<String>,
    pub deny_read: Vec<String>,
    pub deny_write: Vec<String>,
    /// Makes the project and the paths in the entry read-only.
    pub only_listed_writes: bool,
    /// With `None` the network is open.
    pub allowed_domains: Option<Vec<HostPattern>>,
    pub denied_domains: Vec<HostPattern>,
}

impl SandboxRules {
    fn paths_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.allow_read, &mut self.allow_write, &mut self.deny_read, &mut self.deny_write]
            .into_iter()
            .flatten()
    }
}

/// How one program is confined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confinement {
    /// The id of the upstream or tool.
    pub name: String,
    /// With their variables expanded.
    pub rules: SandboxRules,
    /// The variables that the entry itself sets. Paths in the inherited ones are not granted.
    pub own_variables: Vec<String>,
    /// Those of its `envFile`. It may be able to write that file, so they decide nothing about its reach.
    pub env_file_variables: Vec<(String, String)>,
    /// The gateway's own files.
    pub hidden: Vec<PathBuf>,
}

impl Confinement {
    /// `None` unless the setting is on.
    pub fn of<'a>(
        name: &str,
        setting: Option<&SandboxSetting>,
        own_variables: impl IntoIterator<Item = &'a String>,
        home: &Home,
    ) -> Result<Option<Box<Confinement>>, ConfigError> {
        let Some(mut rules) = setting.and_then(|setting| setting.0.clone()) else { return Ok(None) };
        for path in rules.paths_mut() {
            *path = Variables::new(home).expand(path)?;
        }
        let own_variables = own_variables.into_iter().cloned().collect();
        // Until the configuration says which of its files are ours.
        let hidden = vec![home.root().to_owned()];
        Ok(Some(Box::new(Confinement {
            name: name.to_owned(),
            rules,
            own_variables,
            env_file_variables: Vec::new(),
            hidden,
        })))
    }
}

impl Config {
    /// Tells each confined upstream which files are the gateway's. They are known only once all is loaded.
    pub(super) fn hide_own_files(&mut self) {
        let is_any_confined = self.upstreams.iter().any(|upstream| upstream.entry.sandbox.is_some());
        let own_files = if is_any_confined { self.own_files() } else { return };
        for upstream in &mut self.upstreams {
            if let Ok(Launch {
                endpoint: Endpoint::Process(Process { sandbox: Some(confinement), .. }),
                ..
            }) = &mut Arc::make_mut(upstream).launch
            {
                confinement.hidden.clone_from(&own_files);
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    /// Letters, digits, `-` and `_`, in labels between dots.
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Reads `host`, `host:port` or `[address]:port`.
    pub fn with_port(text: &str) -> Option<(Host, Option<u16>)> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => {
                (host, Some(port.parse().ok()?))
            }
            Some(_) => return None,
            None => (text, None),
        };
        if let Some(address) = host.strip_prefix('[') {
            return Some((
                Host::Address(IpAddr::V6(address.strip_suffix(']')?.parse().ok()?).to_canonical()),
                port,
            ));
        } else if let Ok(address) = host.parse() {
            return Some((Host::Address(IpAddr::V4(address)), port));
        }
        let name = host.strip_suffix('.').unwrap_or(host);
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // Resolvers read `127.1` and `0x7f000001` as addresses.
        let is_numeric = name.rsplit('.').next()?.starts_with(|first: char| first.is_ascii_digit());
        (name.len() <= 253 && name.split('.').all(is_label) && !is_numeric)
            .then(|| (Host::Name(name.into()), port))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Host::Name(name) => f.write_str(name),
            Host::Address(IpAddr::V4(address)) => address.fmt(f),
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// `host`, or `*.host` for the names below it. Without `:port` it takes every port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: Host,
    port: Option<u16>,
    is_wildcard: bool,
}

impl TryFrom<String> for HostPattern {
    type Error = ConfigError;

    fn try_from(text: String) -> Result<HostPattern, ConfigError> {
        let is_wildcard = text.starts_with("*.");
        Host::with_port(&text.strip_prefix("*.").unwrap_or(&text).to_ascii_lowercase())
            .filter(|(host, _)| !is_wildcard || matches!(host, Host::Name(_)))
            .map(|(host, port)| HostPattern { host, port, is_wildcard })
            .ok_or_else(|| {
                Invalid(format!(
                    "{text:?} is not a host, such as example.com, *.example.com or 10.0.0.5:8080"
                ))
            })
    }
}

impl From<HostPattern> for String {
    fn from(HostPattern { host, port, is_wildcard }: HostPattern) -> String {
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}{host}{port}", if is_wildcard { "*." } else { "" })
    }
}

impl HostPattern {
    pub fn matches(&self, host: &Host, port: u16) -> bool {
        let is_same_host = match (&self.host, host) {
            (Host::Name(listed), Host::Name(name)) => {
                let name = name.to_ascii_lowercase();
                let start = name.strip_suffix(listed.as_str());
                start.is_some_and(
                    |start| if self.is_wildcard { start.ends_with('.') } else { start.is_empty() },
                )
            }
            (listed, host) => listed == host,
        };
        is_same_host && self.port.is_none_or(|listed| listed == port)
    }
}
