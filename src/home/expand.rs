//! `${VAR}` in an upstream's entry, the environment that it gets, and the secrets that come of both.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::ConfigError;
use super::Home;
use super::expose::Inherit;
use super::secret::{SecretSources, Secrets, is_secret_name, placeholder};
use crate::common::crypto;

/// Marks the homes of the gateways above a process, so that one can tell when it has been started by itself.
const ANCESTORS: &str = "TOOLFUNNEL_ANCESTORS";

/// Folders, the user and the desktop. Every upstream gets these, and none is a secret.
const LOCATION: [&str; 27] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "LANG",
    "LANGUAGE",
    "TMPDIR",
    "TMP",
    "TEMP",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_DATA_DIRS",
    "XDG_CURRENT_DESKTOP",
    "XDG_SESSION_TYPE",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "DBUS_SESSION_BUS_ADDRESS",
    "BROWSER",
    "CLAUDE_PROJECT_DIR",
    "PROJECT_DIR",
    ANCESTORS,
];
/// How the network is reached. Every upstream gets these too, in either letter case.
const NETWORK: [&str; 19] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NPM_CONFIG_REGISTRY",
    "NPM_CONFIG_CAFILE",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_CERT",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_NATIVE_TLS",
];

fn mark_of(home: &Home) -> String {
    let root = home.root().canonicalize().unwrap_or_else(|_| home.root().to_owned());
    format!("{:.16};", crypto::sha256(root.as_os_str().as_encoded_bytes()))
}

/// Adds `home` to the ancestors in an upstream's environment.
pub(super) fn mark_ancestor(env: &mut BTreeMap<OsString, OsString>, home: &Home) {
    env.entry(ANCESTORS.into()).or_default().push(mark_of(home));
}

/// Whether this process runs below an upstream of a gateway on the same home.
pub fn is_own_descendant(home: &Home) -> bool {
    std::env::var(ANCESTORS).is_ok_and(|marks| marks.contains(&mark_of(home)))
}

/// Expands `${VAR}`, and remembers the values as secrets.
#[derive(Default)]
pub struct Variables {
    project_dir: String,
    pub secrets: Secrets,
    /// These names expand to placeholders, and are noted in `used`.
    pub sources: SecretSources,
    pub used: SecretSources,
}

/// A run of plain text, or one reference.
enum Piece<'a> {
    Text(&'a str),
    Reference { name: &'a str, default: Option<&'a str> },
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        if let Some(after) = rest.strip_prefix("$${") {
            rest = after;
            return Some(Piece::Text("${"));
        }
        if let Some((inside, after)) = rest.strip_prefix("${").and_then(|open| open.split_once('}')) {
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
            if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                rest = after;
                return Some(Piece::Reference { name, default });
            }
        }
        let first = rest.chars().next()?.len_utf8();
        let text;
        (text, rest) = rest.split_at(rest[first..].find('$').map_or(rest.len(), |at| first + at));
        Some(Piece::Text(text))
    })
}

impl Variables {
    pub fn new(home: &Home) -> Variables {
        Variables { project_dir: home.project_dir().to_string_lossy().into_owned(), ..Variables::default() }
    }

    /// The variables that `text` would read.
    pub fn named_in(text: &str) -> impl Iterator<Item = &str> {
        pieces(text)
            .filter_map(|piece| if let Piece::Reference { name, .. } = piece { Some(name) } else { None })
    }

    /// Replaces `${VAR}` and `${VAR:-default}`; `$${` stands for `${`. A value is not expanded again.
    pub fn expand(&mut self, text: &str) -> Result<String, ConfigError> {
        pieces(text)
            .map(|piece| match piece {
                Piece::Text(text) => Ok(text.to_owned()),
                Piece::Reference { name: "PROJECT_DIR", .. } => Ok(self.project_dir.clone()),
                Piece::Reference { name, .. } if let Some(source) = self.sources.get(name) => {
                    self.used.insert(name.to_owned(), source.clone());
                    Ok(placeholder(name))
                }
                Piece::Reference { name, default } => match (std::env::var(name), default) {
                    (Ok(value), _) if !value.is_empty() || default.is_none() => Ok(self.keep(name, value)),
                    (_, Some(default)) if is_secret_name(name) => Ok(self.keep(name, default.to_owned())),
                    (_, Some(default)) => Ok(default.to_owned()),
                    (_, None) => Err(ConfigError::UnsetVariable(name.to_owned())),
                },
            })
            .collect()
    }

    /// Expands a leading `~/` too.
    pub fn expand_path(&mut self, path: &str) -> Result<String, ConfigError> {
        self.expand(
            &path.strip_prefix("~/").map_or_else(|| path.to_owned(), |rest| format!("${{HOME}}/{rest}")),
        )
    }

    /// Expands the value of the variable or header `name`, all of which counts as secret.
    pub fn expand_secret(&mut self, name: &str, text: &str) -> Result<String, ConfigError> {
        let value = self.expand(text)?;
        Ok(self.keep(name, value))
    }

    fn keep(&mut self, name: &str, value: String) -> String {
        if !LOCATION.contains(&name) {
            self.secrets.add_as(&value, is_secret_name(name));
        }
        value
    }

    /// The part of our own environment that an upstream gets.
    pub(super) fn inherited(&mut self, inherit: Option<&Inherit>) -> BTreeMap<OsString, OsString> {
        let passed = std::env::vars_os().filter(|(name, value)| {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            let upper = name.to_ascii_uppercase();
            let (is_passed, is_secret) = match inherit {
                _ if LOCATION.contains(&&*name) || name.starts_with("LC_") || NETWORK.contains(&&*upper) => {
                    (true, false)
                }
                Some(Inherit::Named(names)) => (names.iter().any(|named| *named == name), true),
                Some(Inherit::All(true)) => (true, is_secret_name(&name) && name != "PWD"),
                Some(Inherit::All(false)) | None => (false, false),
            };
            if is_passed && is_secret {
                self.secrets.add_as(&value, is_secret_name(&name));
            } else if is_passed && value.contains("://") {
                self.secrets.add_found_in([&*value]);
            }
            is_passed
        });
        passed.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Result<String, ConfigError> {
        Variables { project_dir: "/p".into(), ..Variables::default() }.expand(text)
    }

    #[test]
    fn only_whole_references_expand() {
        assert_eq!(
            expand("é${PROJECT_DIR}/${TF_UNSET:-a b}$X ${} ${a.b} ${").unwrap(),
            "é/p/a b$X ${} ${a.b} ${"
        );
        assert_eq!(expand("a$${TF_UNSET} $$").unwrap(), "a${TF_UNSET} $$");
        assert!(expand("${TF_UNSET}").unwrap_err().to_string().contains("TF_UNSET"));
    }
}
