//! `${VAR}` in an upstream's entry, the environment that it gets, and the secrets that come of both.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::expose::Inherit;
use super::pattern::regex;
use super::secret::{SecretSources, Secrets, is_secret_name, placeholder};
use super::{ConfigError, Home};
use crate::common::crypto;

/// Marks the homes of the gateways above a process, so that one can tell when it has been started by itself.
const ANCESTORS: &str = "TOOLFUNNEL_ANCESTORS";

/// Folders, the user, the desktop and the locale. Every upstream gets these, and none is a secret.
const LOCATION: &[&[&str]] = &[
    &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TMP", "TEMP"],
    &["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"],
    &["CLAUDE_PROJECT_DIR", "PROJECT_DIR", ANCESTORS],
    &["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "BROWSER"],
    &["XDG_CURRENT_DESKTOP", "XDG_SESSION_TYPE", "XDG_DATA_DIRS"],
    &["LANG", "LANGUAGE", "TZ"],
];
pub const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
/// Proxies, certificates and package indexes. Every upstream gets these too, in either letter case.
const NETWORK: &[&[&str]] = &[
    &PROXIES,
    &["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"],
    &["NPM_CONFIG_REGISTRY", "NPM_CONFIG_CAFILE"],
    &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_CERT"],
    &["UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_NATIVE_TLS"],
];

/// `$${`, or `${NAME}` with the name in group 1 and any `:-default` in group 2.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}"));

fn is_among(groups: &[&[&str]], name: &str) -> bool {
    groups.iter().any(|group| group.contains(&name))
}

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

impl Variables {
    pub fn new(home: &Home) -> Variables {
        Variables { project_dir: home.project_dir().to_string_lossy().into_owned(), ..Variables::default() }
    }

    /// The variables that `text` would read.
    pub fn named_in(text: &str) -> impl Iterator<Item = &str> {
        REFERENCE.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
    }

    /// Replaces `${VAR}` and `${VAR:-default}`; `$${` stands for `${`. A value is not expanded again.
    pub fn expand(&mut self, text: &str) -> Result<String, ConfigError> {
        let (mut expanded, mut copied) = (String::new(), 0);
        for found in REFERENCE.captures_iter(text) {
            let whole = found.get(0).expect("a match has a whole");
            expanded += &text[copied..whole.start()];
            expanded += &match found.get(1) {
                Some(name) => self.value_of(name.as_str(), found.get(2).map(|default| default.as_str()))?,
                None => "${".to_owned(),
            };
            copied = whole.end();
        }
        Ok(expanded + &text[copied..])
    }

    fn value_of(&mut self, name: &str, default: Option<&str>) -> Result<String, ConfigError> {
        if name == "PROJECT_DIR" {
            return Ok(self.project_dir.clone());
        } else if let Some(source) = self.sources.get(name) {
            self.used.insert(name.to_owned(), source.clone());
            return Ok(placeholder(name));
        }
        match (std::env::var(name), default) {
            (Ok(value), _) if !value.is_empty() || default.is_none() => Ok(self.note_secret(name, value)),
            (_, Some(default)) if is_secret_name(name) => Ok(self.note_secret(name, default.to_owned())),
            (_, Some(default)) => Ok(default.to_owned()),
            (_, None) => Err(ConfigError::UnsetVariable(name.to_owned())),
        }
    }

    /// Expands a leading `~/` too.
    pub fn expand_path(&mut self, path: &str) -> Result<String, ConfigError> {
        let in_user_folder = path.strip_prefix("~/").map(|rest| format!("${{HOME}}/{rest}"));
        self.expand(in_user_folder.as_deref().unwrap_or(path))
    }

    /// Expands the value of the variable or header `name`, all of which counts as secret.
    pub fn expand_secret(&mut self, name: &str, text: &str) -> Result<String, ConfigError> {
        let value = self.expand(text)?;
        Ok(self.note_secret(name, value))
    }

    fn note_secret(&mut self, name: &str, value: String) -> String {
        if !is_among(LOCATION, name) {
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
                _ if is_among(LOCATION, &name) || name.starts_with("LC_") || is_among(NETWORK, &upper) => {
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
