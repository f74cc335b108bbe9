//! The folder that each confined program has under `state/sandbox/`. It may write only `data/` in there.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use regex_lite::Regex;

use super::hosts::{Hosts, Target};
use super::places::{self, MEMORY_SERVER};
use crate::common::crypto;
use crate::home::expose::Process;
use crate::home::sandbox::{Confinement, Host};
use crate::home::{Home, edit, regex};
use crate::os::files;
use crate::wire::Json;

const REFUSALS_KEPT: usize = 10;

/// A line that sets a credential, or the credentials in a URL.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?im)^[^=\n]*(_auth|token|pass|password|secret|extraheader|\bkey) *=.*$|(https?://)[^/@\s]*@";
    regex(pattern)
});

#[derive(Clone)]
pub struct OwnFolder {
    root: PathBuf,
    /// The digest of the hosts that are listed. Refusals under another list are out of date.
    hosts_digest: String,
    /// The user's folder.
    pub user: PathBuf,
    /// The user's own npx cache, if the program is the memory server.
    npx_cache: Option<PathBuf>,
}

impl OwnFolder {
    pub fn of(home: &Home, process: &Process, confinement: &Confinement) -> OwnFolder {
        let user = std::env::home_dir().unwrap_or_else(|| "/".into());
        // Another program under the same id must not inherit the caches of this one.
        let package = process.args.iter().find(|arg| !arg.starts_with('-')).map_or("", |arg| {
            arg.rsplit_once('@').map(|(name, _version)| name).filter(|name| !name.is_empty()).unwrap_or(arg)
        });
        let program = Path::new(&process.command).file_name().unwrap_or_default();
        let digest = crypto::sha256(format!("{:?}", (&confinement.name, program, package)));
        let name = confinement.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        let npx_cache = (package == MEMORY_SERVER).then(|| {
            let moved = process.env.iter().find(|(name, _)| name.eq_ignore_ascii_case("npm_config_cache"));
            moved.map_or_else(|| user.join(".npm"), |(_, path)| path.into()).join("_npx")
        });
        let rules = &confinement.rules;
        let hosts_digest = crypto::sha256(Json::of(&(&rules.allowed_domains, &rules.denied_domains)).text());
        OwnFolder {
            root: home.state("sandbox").join(format!("{name:.20}-{digest:.16}")),
            hosts_digest,
            user,
            npx_cache,
        }
    }

    pub fn data(&self) -> PathBuf {
        self.root.join("data")
    }

    /// Holds copies of the user's settings, without their credentials.
    pub fn settings(&self) -> PathBuf {
        self.root.join("settings")
    }

    fn user_settings(&self) -> impl Iterator<Item = (PathBuf, &'static str, String)> {
        places::SETTINGS.into_iter().filter_map(|(path, variable)| {
            let path = self.user.join(path);
            fs::read_to_string(&path).ok().map(|text| (path, variable, text))
        })
    }

    /// The user's settings that hold no credentials, and so need no copy.
    pub fn plain_settings(&self) -> impl Iterator<Item = PathBuf> {
        self.user_settings().filter(|(_, _, text)| !CREDENTIAL.is_match(text)).map(|(path, ..)| path)
    }

    /// Where npx has installed the memory server before. Its data is there, so it goes on using these.
    pub fn earlier_installs(&self) -> impl Iterator<Item = PathBuf> {
        let installs = self.npx_cache.iter().flat_map(|cache| cache.read_dir()).flatten().flatten();
        installs
            .map(|entry| entry.path())
            .filter(|path| path.join("node_modules").join(MEMORY_SERVER).is_dir())
    }

    /// Makes the folder, and points `env` at it. What the entry itself sets, or lets the program read, stays.
    pub fn prepare(
        &self,
        env: &mut BTreeMap<OsString, OsString>,
        own_variables: &[String],
        temporary: &Path,
        readable: &[PathBuf],
    ) -> io::Result<()> {
        files::make_private_dir(&self.data())?;
        files::make_private_dir(&self.settings())?;
        for install in self.earlier_installs() {
            let own_cache = self.data().join("npm/_npx");
            let link = own_cache.join(install.file_name().unwrap_or_default());
            let _ = fs::create_dir_all(own_cache).and_then(|()| files::make_link(&install, &link));
        }

        let mut places = Vec::from_iter(places::CACHES.map(|(name, path)| (name, self.data().join(path))));
        places.extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name, temporary.to_owned())));
        let is_unset = |name| !env.contains_key(std::ffi::OsStr::new(name));
        if is_unset("UV_PYTHON_INSTALL_DIR") && !self.user.join(places::UV_PYTHONS).exists() {
            places.push(("UV_PYTHON_INSTALL_DIR", self.data().join("uv-python")));
        }
        if is_unset("PLAYWRIGHT_BROWSERS_PATH") && self.user.join(places::BROWSERS).exists() {
            places.push(("PLAYWRIGHT_BROWSERS_PATH", self.user.join(places::BROWSERS)));
        }
        let is_readable = |path: &Path| path.canonicalize().is_ok_and(|path| readable.contains(&path));
        // With no settings at all, npm and uv would fetch a private package's name from the public registry.
        for (_, variable, text) in self.user_settings().filter(|(path, ..)| !is_readable(path)) {
            let (copy, text) = (self.settings().join(variable), CREDENTIAL.replace_all(&text, "$2"));
            if fs::read_to_string(&copy).ok().is_none_or(|old| old != text) {
                edit::replace(&copy, text.as_bytes())?;
            }
            places.push((variable, copy));
        }
        for (name, path) in places {
            if !own_variables.iter().any(|own| own.eq_ignore_ascii_case(name)) {
                env.retain(|inherited, _| !inherited.eq_ignore_ascii_case(name));
                env.insert(name.into(), path.into());
            }
        }
        Ok(())
    }

    /// npx and uvx ask their registry at each start. Where that is not listed, these variables make them use what
    /// they have installed.
    pub fn offline_variables(&self, process: &Process, hosts: &Hosts) -> Vec<(&'static str, &'static str)> {
        let names = process.env.keys().map(|name| name.to_string_lossy().to_lowercase());
        let mut settings = names.chain(self.user_settings().map(|(_, _, text)| text));
        let has_own_registry = settings.any(|text| text.contains("registry") || text.contains("index"));
        let must_stay_offline = |(registry, cache, _): &(&str, &str, &str)| {
            let registry = Target { host: Host::Name((*registry).to_owned()), port: 443 };
            !has_own_registry && hosts.check_name(&registry).is_err() && self.data().join(cache).exists()
        };
        places::REGISTRIES
            .into_iter()
            .filter(must_stay_offline)
            .map(|(.., variable)| (variable, "true"))
            .collect()
    }

    /// The last hosts that were refused, in any gateway of the home.
    pub fn refusals(&self) -> Vec<String> {
        let text = fs::read_to_string(self.root.join("refused")).unwrap_or_default();
        text.strip_prefix(&self.hosts_digest).unwrap_or_default().lines().skip(1).map(str::to_owned).collect()
    }

    /// Returns whether it is a new one.
    pub fn remember_refusal(&self, refusal: &str) -> bool {
        let mut known = self.refusals();
        let is_new = !known.iter().any(|known| known == refusal);
        if is_new {
            known.push(refusal.to_owned());
            let kept = &known[known.len().saturating_sub(REFUSALS_KEPT)..];
            let text = format!("{}\n{}", self.hosts_digest, kept.join("\n"));
            let _ = edit::replace_unsynced(&self.root.join("refused"), text.as_bytes());
        }
        is_new
    }
}
