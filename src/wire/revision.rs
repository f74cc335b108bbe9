//! The revisions of MCP, and how a client says which one it speaks and what it can do.

use serde::{Deserialize, Serialize};

use super::{Json, Level, Object, RpcError, code};

/// The reserved keys of `_meta`.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub const PROGRESS: &str = "progressToken";
}

/// Oldest first. All but the last open with `initialize` and are called legacy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Revision {
    Nov2024,
    Mar2025,
    Jun2025,
    Nov2025,
    Jul2026,
}

impl Revision {
    pub const MODERN: Revision = Revision::Jul2026;
    pub const LAST_LEGACY: Revision = Revision::Nov2025;
    const NEWEST_FIRST: [Revision; 5] =
        [Revision::Jul2026, Revision::Nov2025, Revision::Jun2025, Revision::Mar2025, Revision::Nov2024];

    pub fn parse(date: &str) -> Option<Revision> {
        Revision::NEWEST_FIRST.into_iter().find(|revision| revision.as_str() == date)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Revision::Nov2024 => "2024-11-05",
            Revision::Mar2025 => "2025-03-26",
            Revision::Jun2025 => "2025-06-18",
            Revision::Nov2025 => "2025-11-25",
            Revision::Jul2026 => "2026-07-28",
        }
    }

    pub fn is_modern(self) -> bool {
        self > Revision::LAST_LEGACY
    }

    /// The revisions that a server offers, newest first.
    pub fn offered(serves_legacy: bool) -> Json {
        let offered =
            Revision::NEWEST_FIRST.into_iter().filter(|revision| serves_legacy || revision.is_modern());
        offered.map(Revision::as_str).collect()
    }

    /// The refusal of a revision that is not offered.
    pub fn unsupported(requested: &str, serves_legacy: bool) -> RpcError {
        let offered = Revision::offered(serves_legacy);
        let cause =
            format!("protocol version {requested:.40} is not served this way; this server speaks {offered}");
        RpcError::new(code::UNSUPPORTED_VERSION, cause)
            .with_data(Object::of("supported", offered).with("requested", requested))
    }
}

impl From<Revision> for &str {
    fn from(revision: Revision) -> &'static str {
        revision.as_str()
    }
}

impl TryFrom<String> for Revision {
    type Error = String;

    fn try_from(date: String) -> Result<Revision, String> {
        Revision::parse(&date).ok_or_else(|| format!("unknown protocol revision {date}"))
    }
}

/// A client's terms: those of its session if it is legacy, those of one request if it is modern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub revision: Revision,
    pub capabilities: Json,
    pub info: Option<Json>,
    /// The least severe log messages that it asked for.
    pub log_level: Option<Level>,
}

impl Peer {
    /// The terms of an `initialize`. A revision that we lack is met with our last legacy one.
    pub fn from_initialize(params: &Object) -> Result<Peer, RpcError> {
        let proposed = params
            .str("protocolVersion")
            .ok_or_else(|| RpcError::invalid_params(r#"initialize needs a "protocolVersion" string"#))?;
        Ok(Peer {
            revision: Revision::parse(&proposed).unwrap_or(Revision::MODERN).min(Revision::LAST_LEGACY),
            capabilities: params.object("capabilities").into(),
            info: params.get("clientInfo").cloned(),
            log_level: None,
        })
    }

    /// Takes a modern request's terms out of its `_meta`. `None` means that the request is not modern.
    pub fn take_from(request_meta: &mut Object, serves_legacy: bool) -> Result<Option<Peer>, RpcError> {
        let Some(version) = request_meta.remove(meta::VERSION) else { return Ok(None) };
        let malformed =
            |key: &str, kind: &str| RpcError::invalid_params(format!("_meta needs {key:?}, {kind}"));
        let version = version.as_str().ok_or_else(|| malformed(meta::VERSION, "a string"))?;
        let revision = Revision::parse(&version)
            .filter(|revision| revision.is_modern())
            .ok_or_else(|| Revision::unsupported(&version, serves_legacy))?;
        let capabilities = request_meta
            .remove(meta::CAPABILITIES)
            .filter(Json::is_object)
            .ok_or_else(|| malformed(meta::CAPABILITIES, "an object"))?;
        let log_level = request_meta
            .remove(meta::LOG_LEVEL)
            .map_or(Ok(None), |level| level.decode())
            .map_err(|error| RpcError::invalid_params(format!("bad log level: {error}")))?;
        Ok(Some(Peer { revision, capabilities, info: request_meta.remove(meta::CLIENT), log_level }))
    }

    /// Writes these terms into the `_meta` of a modern request.
    pub fn put_into(&self, request_meta: &mut Object) {
        request_meta.set(meta::VERSION, Revision::MODERN.as_str());
        request_meta.set(meta::CAPABILITIES, &self.capabilities);
        if let Some(info) = &self.info {
            request_meta.set(meta::CLIENT, info);
        }
        if let Some(level) = self.log_level {
            request_meta.set(meta::LOG_LEVEL, Json::of(&level));
        }
    }

    /// The capabilities that this client would need, and lacks, to be sent a server's request.
    pub fn lacks(&self, method: &str, params: &Object) -> Option<Object> {
        let (capability, feature) = match method {
            "elicitation/create" if params.is("mode", "url") => ("elicitation", Some("url")),
            "elicitation/create" => ("elicitation", Some("form")),
            "sampling/createMessage" => {
                ("sampling", params.get("tools").or(params.get("toolChoice")).map(|_| "tools"))
            }
            "roots/list" => ("roots", None),
            _ => return None,
        };
        let declared: Option<Object> = self.capabilities.fields().read(capability);
        let is_able = declared.is_some_and(|declared| match feature {
            // Before there were modes, an empty object meant forms.
            Some("form") => declared.has("form") || declared.get("url").is_none(),
            Some(feature) => declared.has(feature),
            None => true,
        });
        let needed = feature.filter(|feature| *feature != "form").map(|name| Object::of(name, Object::new()));
        (!is_able).then(|| Object::of(capability, needed.unwrap_or_default()))
    }

    /// Whether the client wants a log message of this level.
    pub fn hears(&self, level: Level) -> bool {
        self.log_level.map_or(!self.revision.is_modern(), |least| level >= least)
    }
}
