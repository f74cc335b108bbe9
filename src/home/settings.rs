//! `toolfunnel.json`: identity, ports, limits and profiles.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::manifest::Decision;
use super::secret::SecretSources;
use super::{ConfigError, Matcher};
use crate::wire::{Bounds, Json, Object};

/// The `version` of a config file. A later format is refused, not guessed at.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "u64")]
pub struct FormatVersion;

impl TryFrom<u64> for FormatVersion {
    type Error = ConfigError;

    fn try_from(version: u64) -> Result<FormatVersion, ConfigError> {
        match version {
            1 => Ok(FormatVersion),
            _ => Err(ConfigError::Invalid(format!("this release reads version 1, not {version}"))),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub server_name: Option<String>,
    pub server_version: Option<String>,
    pub client_name: Option<String>,
    pub client_version: Option<String>,
    pub http_port: u16,
    pub ui_port: u16,
    pub serve_legacy: bool,
    /// What happens when the agent calls a management tool that could loosen policy.
    pub management: Decision,
    /// Confines each local upstream that has no `sandbox` of its own.
    pub sandbox: bool,
    pub requires: Vec<Requirement>,
    pub profiles: BTreeMap<String, Profile>,
    pub limits: Limits,
    pub secrets: SecretSources,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            server_name: None,
            server_version: None,
            client_name: None,
            client_version: None,
            http_port: 9998,
            ui_port: 9777,
            serve_legacy: true,
            management: Decision::Ask,
            sandbox: false,
            requires: Vec::new(),
            profiles: BTreeMap::new(),
            limits: Limits::default(),
            secrets: SecretSources::new(),
        }
    }
}

impl Settings {
    /// Who we are to clients.
    pub fn server_info(&self) -> Json {
        identity(self.server_name.as_deref(), self.server_version.as_deref())
    }

    /// Who we are to upstreams.
    pub fn client_info(&self) -> Json {
        identity(self.client_name.as_deref(), self.client_version.as_deref())
    }
}

fn identity(name: Option<&str>, version: Option<&str>) -> Json {
    let named = Object::new().with("name", name.unwrap_or(env!("CARGO_PKG_NAME")));
    named.with("version", version.unwrap_or(env!("CARGO_PKG_VERSION"))).into()
}

/// A program that the home's tools need.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Requirement {
    pub command: String,
    pub min: Option<String>,
    pub version_arg: Option<String>,
    pub why: Option<String>,
}

/// A subset of the tools.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub tools: Matcher,
    #[serde(default, deserialize_with = "Matcher::exception")]
    pub except: Option<Matcher>,
    /// Tools that are hot under this profile.
    #[serde(default, deserialize_with = "Matcher::exception")]
    pub hot: Option<Matcher>,
}

/// A positive number of `MILLIS`-long units. It is small enough that no deadline overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span<const MILLIS: u64>(NonZeroU32);

pub type Millis = Span<1>;
pub type Seconds = Span<1000>;

impl<const MILLIS: u64> Span<MILLIS> {
    pub const fn new(units: u32) -> Self {
        Span(NonZeroU32::new(units).expect("a span is positive"))
    }

    pub fn get(self) -> Duration {
        Duration::from_millis(u64::from(self.0.get()) * MILLIS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    pub message_bytes: NonZeroUsize,
    #[serde(deserialize_with = "within_the_stack")]
    pub nesting: usize,
    /// The most JSON values in arguments that the gate decodes.
    pub argument_values: NonZeroUsize,
    pub header_bytes: NonZeroUsize,
    pub headers: NonZeroUsize,
    pub connections: NonZeroUsize,
    pub sessions: NonZeroUsize,
    pub tools_per_upstream: NonZeroUsize,
    pub calls_in_flight: NonZeroUsize,
    /// Hooks and scripts at once. Also the most processes that one isolated upstream may have.
    pub processes: NonZeroUsize,
    /// What a script or hook may print.
    pub output_bytes: NonZeroUsize,
    pub timeout_ms: Millis,
    pub hook_timeout_sec: Seconds,
    pub approval_wait_ms: Millis,
    pub session_idle_sec: Seconds,
    /// How long an HTTP response may be silent before a comment shows that it is alive.
    pub keep_alive_ms: Millis,
    /// How long an HTTP client may take over a request's head, or leave a response unread.
    pub slow_client_ms: Millis,
}

impl Default for Limits {
    fn default() -> Limits {
        let count = |count| NonZeroUsize::new(count).expect("a limit is positive");
        Limits {
            message_bytes: count(64 << 20),
            nesting: 128,
            argument_values: count(250_000),
            header_bytes: count(64 << 10),
            headers: count(100),
            connections: count(1024),
            sessions: count(10_000),
            tools_per_upstream: count(10_000),
            calls_in_flight: count(256),
            processes: count(64),
            output_bytes: count(16 << 20),
            timeout_ms: Millis::new(120_000),
            hook_timeout_sec: Seconds::new(60),
            approval_wait_ms: Millis::new(50_000),
            session_idle_sec: Seconds::new(1800),
            keep_alive_ms: Millis::new(15_000),
            slow_client_ms: Millis::new(30_000),
        }
    }
}

impl Limits {
    pub fn bounds(&self) -> Bounds {
        Bounds { bytes: self.message_bytes.get(), nesting: self.nesting }
    }
}

/// Rules walk arguments by recursion.
fn within_the_stack<'de, D: serde::Deserializer<'de>>(source: D) -> Result<usize, D::Error> {
    match usize::deserialize(source)? {
        levels @ 8..=1024 => Ok(levels),
        _ => Err(serde::de::Error::custom(r#""nesting" must be from 8 to 1024"#)),
    }
}
