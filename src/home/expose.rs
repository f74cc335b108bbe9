//! `mcp/expose.json`: the upstreams, and which of their tools are promoted or renamed.

mod selection;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::Deserialize;

pub use self::selection::Selection;
use super::ConfigError;
use super::manifest::Hints;
use super::sandbox::{Confinement, SandboxSetting};
use super::secret::{SecretSources, Unfetched};
use super::settings::{FormatVersion, Millis, Seconds};
use super::{Home, Secrets, Variables, yes};
use crate::common::{NeedsHttp, TlsFiles, crypto};
use crate::wire::{Json, Object};

/// The file with its entries still unread, since a bad one disables only itself.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Expose {
    #[serde(rename = "version")]
    _version: FormatVersion,
    pub upstreams: Vec<Json>,
    pub expose: Vec<Json>,
}

/// An entry of `expose[]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "an expose entry")]
pub struct Promotion {
    pub upstream: String,
    pub tool: String,
    #[serde(default, rename = "as")]
    pub alias: String,
    #[serde(default = "yes")]
    pub enabled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
    #[serde(alias = "streamable-http")]
    Http,
    Sse,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = r#""inheritEnv" must be true, false or a list of names"#)]
pub enum Inherit {
    All(bool),
    Named(Vec<String>),
}

/// A value of `env` or `headers`. People write ports and flags without quotes.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Json")]
pub struct Scalar(pub String);

impl TryFrom<Json> for Scalar {
    type Error = &'static str;

    fn try_from(value: Json) -> Result<Scalar, Self::Error> {
        if value.text().starts_with(['{', '[', 'n']) {
            return Err("an argument, variable or header must be a string");
        }
        Ok(Scalar(value.to_plain_text()))
    }
}

/// How to get a token for a remote upstream, where discovery alone does not do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "OAuth settings")]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    /// In place of those that the server advertises.
    pub scopes: Option<Vec<String>>,
    pub grant: Grant,
    pub callback_port: Option<u16>,
    pub redirect_uri: Option<String>,
    /// In place of the one that the server names.
    pub issuer: Option<String>,
    /// For an issuer that supports PKCE and does not say so.
    pub assume_pkce: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    /// A person signs in with a browser.
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

impl OAuth {
    fn expanded(&self, variables: &mut Variables) -> Result<OAuth, ConfigError> {
        let client_id = self.client_id.as_ref().map(|id| variables.expand(id)).transpose()?;
        let secret =
            self.client_secret.as_ref().map(|secret| variables.expand_secret("clientSecret", secret));
        Ok(OAuth { client_id, client_secret: secret.transpose()?, ..self.clone() })
    }
}

/// The operator's correction of what a server says of one tool.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = r#"an object with "description" or "annotations""#)]
pub struct Override {
    pub description: Option<String>,
    /// Each replaces the server's of the same key.
    #[serde(deserialize_with = "Hints::annotations")]
    pub annotations: Object,
}

/// An upstream as it is written, with its variables unexpanded.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an upstream")]
pub struct UpstreamEntry {
    pub id: String,
    pub description: String,
    pub enabled: Option<bool>,
    /// When absent, `url` selects `http`.
    pub transport: Option<Transport>,
    pub command: String,
    pub args: Vec<Scalar>,
    pub env: BTreeMap<String, Scalar>,
    pub env_file: Option<String>,
    pub inherit_env: Option<Inherit>,
    /// Whether its own credentials are taken out of what it says. They are by default.
    pub redact_secrets: Option<bool>,
    pub cwd: String,
    pub sandbox: Option<SandboxSetting>,
    pub url: String,
    pub headers: BTreeMap<String, Scalar>,
    pub oauth: OAuth,
    pub tls: TlsFiles,
    pub timeout_ms: Option<Millis>,
    pub request_timeout_ms: Option<Millis>,
    pub start_timeout_ms: Option<Millis>,
    pub legacy_pin: bool,
    pub modern_only: bool,
    pub isolate: bool,
    pub roots: bool,
    pub lazy: bool,
    pub idle_timeout_sec: Option<Seconds>,
    /// What stands before each tool's own name, separator included. `<id>_` when absent.
    pub tool_prefix: Option<String>,
    /// The only tools that are served, by their own names.
    pub tool_filter: Option<Vec<String>>,
    pub permissions: Option<Vec<String>>,
    /// By the tools' own names.
    pub overrides: BTreeMap<String, Override>,
    /// The name under which a client reaches it through a gateway of its own. No funnel serves it.
    pub in_place: Option<String>,
    /// The only projects in which a funnel serves it.
    pub projects: Option<Vec<PathBuf>>,
    /// The arguments come from a command line, which has had its own expansion.
    #[serde(skip)]
    pub has_literal_args: bool,
}

/// An upstream of the loaded configuration.
#[derive(Clone, Debug)]
pub struct Upstream {
    pub entry: UpstreamEntry,
    /// Or why it cannot be started.
    pub launch: Result<Launch, ConfigError>,
}

/// All that decides how an upstream is reached. It is restarted when this changes, and only then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub endpoint: Endpoint,
    pub era: Option<Era>,
    pub roots: bool,
    pub secrets: Secrets,
    pub redacts_secrets: bool,
    pub unfetched: Unfetched,
    /// Names the cached catalog. It leaves out the inherited environment, which differs between clients.
    pub fingerprint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Process(Process),
    Remote(Remote),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub command: String,
    pub args: Vec<String>,
    /// The child's whole environment.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    pub sandbox: Option<Box<Confinement>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    /// The upstream's, for the error that says how to sign in.
    pub id: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub oauth: OAuth,
    pub tls: TlsFiles,
    /// Whether it is known to speak the HTTP+SSE transport of 2024-11-05.
    pub is_sse: bool,
}

impl UpstreamEntry {
    pub fn is_enabled(&self) -> bool {
        self.enabled.unwrap_or(true)
    }

    pub fn is_confined(&self) -> bool {
        matches!(self.sandbox, Some(SandboxSetting(Some(_))))
    }

    pub fn transport(&self) -> Transport {
        self.transport.unwrap_or(if self.url.is_empty() { Transport::Stdio } else { Transport::Http })
    }

    /// The name that `own_name` has in the funnel, unless it is renamed.
    pub fn qualify(&self, own_name: &str) -> String {
        self.tool_prefix
            .as_ref()
            .map_or_else(|| format!("{}_{own_name}", self.id), |prefix| format!("{prefix}{own_name}"))
    }

    pub fn check(&self) -> Result<(), ConfigError> {
        let fault = match self.transport() {
            _ if self.id.trim().is_empty() => r#"it needs an "id""#,
            _ if self.legacy_pin && self.modern_only => r#""legacyPin" and "modernOnly" exclude each other"#,
            _ if !self.command.is_empty() && !self.url.is_empty() => r#"it has both "command" and "url""#,
            Transport::Stdio if self.command.trim().is_empty() => r#"it needs a "command""#,
            Transport::Http | Transport::Sse if self.url.is_empty() => r#"it needs a "url""#,
            Transport::Http | Transport::Sse if self.is_confined() => {
                r#"a "sandbox" can confine only a local program"#
            }
            Transport::Sse if self.modern_only => r#"the transport "sse" cannot be "modernOnly""#,
            _ if self.tls.key_file.is_some() && self.tls.cert_file.is_none() => {
                r#"its "keyFile" needs a "certFile""#
            }
            _ if self.oauth.client_secret.is_some() && self.oauth.client_id.is_none() => {
                r#"its "clientSecret" needs a "clientId""#
            }
            _ if self.oauth.grant == Grant::ClientCredentials && self.oauth.client_secret.is_none() => {
                r#"the grant "client_credentials" needs a "clientId" and a "clientSecret""#
            }
            _ => return Ok(()),
        };
        Err(fault.into())
    }

    /// Expands the entry's variables. Those among `sources` are left for [`Launch::fetched`].
    pub fn launch(&self, home: &Home, sources: &SecretSources) -> Result<Launch, ConfigError> {
        let (mut variables, mut env_file) = (Variables::new(home), None);
        variables.sources.clone_from(sources);
        let mut expand_pairs = |pairs: &BTreeMap<String, Scalar>| {
            let pairs = pairs
                .iter()
                .map(|(name, value)| Ok((name.clone(), variables.expand_secret(name, &value.0)?)));
            pairs.collect::<Result<Vec<_>, ConfigError>>()
        };
        let (own_env, headers) = (expand_pairs(&self.env)?, expand_pairs(&self.headers)?);
        let (endpoint, identity) = if self.transport() == Transport::Stdio {
            let command = variables.expand(&self.command)?;
            let expand_arg = |Scalar(arg): &Scalar| {
                if self.has_literal_args { Ok(arg.clone()) } else { variables.expand(arg) }
            };
            let args: Vec<_> = self.args.iter().map(expand_arg).collect::<Result<_, _>>()?;
            variables.secrets.add_found_in([&command].into_iter().chain(&args).map(String::as_str));
            let cwd = home.path(variables.expand(&self.cwd)?);
            let identity = Json::of(&(&command, &args, &own_env, cwd.to_string_lossy(), self.roots));
            if let Some(path) = &self.env_file {
                env_file = Some(cwd.join(variables.expand_path(path)?));
            }
            let mut env = variables.inherited(self.inherit_env.as_ref());
            env.extend(own_env.into_iter().map(|(name, value)| (name.into(), value.into())));
            let sandbox = Confinement::of(&self.id, self.sandbox.as_ref(), self.env.keys(), home)?;
            (Endpoint::Process(Process { command, args, env, cwd, sandbox }), identity)
        } else if !cfg!(feature = "http") {
            return Err(ConfigError::Invalid(NeedsHttp("a remote upstream").to_string()));
        } else {
            let url = variables.expand(&self.url)?;
            variables.secrets.add_found_in([url.as_str()]);
            let identity = Json::of(&(&url, &headers, self.roots));
            let (id, oauth) = (self.id.clone(), self.oauth.expanded(&mut variables)?);
            let mut tls = self.tls.clone();
            for path in [&mut tls.ca_file, &mut tls.cert_file, &mut tls.key_file].into_iter().flatten() {
                *path = home.path(variables.expand(&path.to_string_lossy())?);
            }
            let is_sse = self.transport() == Transport::Sse;
            (Endpoint::Remote(Remote { id, url, headers, oauth, tls, is_sse }), identity)
        };
        let is_legacy = self.legacy_pin || self.transport() == Transport::Sse;
        let era = is_legacy.then_some(Era::Legacy).or(self.modern_only.then_some(Era::Modern));
        let fingerprint = crypto::sha256(format!("{identity}{era:?}"));
        let own_variables = self.env.keys().cloned().collect();
        let unfetched = Unfetched { secrets: variables.used, env_file, own_variables };
        let redacts_secrets = self.redact_secrets.unwrap_or(true);
        Ok(Launch {
            endpoint,
            era,
            roots: self.roots,
            secrets: variables.secrets,
            redacts_secrets,
            unfetched,
            fingerprint,
        })
    }
}
