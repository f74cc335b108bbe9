//! Secrets that live outside the config. They are fetched each time a server starts, and stored nowhere.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;

use super::{env_file, is_secret_name};
use crate::common::Cancel;
use crate::home::expose::{Endpoint, Launch};
use crate::home::{ConfigError, Home, Variables, jsonc};
use crate::os::{self, Ending};

/// Long enough for a person to unlock a password manager.
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_BYTES: usize = 1 << 20;
const NOT_TEXT: &str = "it is not text in UTF-8 of at most 1 MiB";
const EMPTY: &str = "it is empty";

/// `secrets` in `toolfunnel.json`.
pub type SecretSources = BTreeMap<String, SecretSource>;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase", expecting = r#"{"file": PATH} or {"command": [PROGRAM, …]}"#)]
pub enum SecretSource {
    File(String),
    Command(Vec<String>),
}

/// What a [`Launch`] still lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unfetched {
    /// Each has a [`placeholder`] in the launch.
    pub secrets: SecretSources,
    pub env_file: Option<PathBuf>,
    /// The variables of the entry's `env`, which win over those of the file.
    pub own_variables: Vec<String>,
}

/// Stands for the secret `name` until it is fetched.
pub fn placeholder(name: &str) -> String {
    format!("${{secret:{name}}}")
}

impl SecretSource {
    /// A relative path starts at the home.
    pub fn file(&self, home: &Home) -> Option<Result<PathBuf, ConfigError>> {
        let SecretSource::File(path) = self else { return None };
        Some(Variables::new(home).expand_path(path).map(|path| home.path(path)))
    }

    /// An error never holds the value, nor what a command printed.
    fn fetch(&self, home: &Home, timeout: Duration, cancel: &Cancel) -> Result<String, ConfigError> {
        let text = match self {
            SecretSource::Command(words) => run(words, home, timeout, cancel)?,
            SecretSource::File(_) => read(&self.file(home).expect("it is a file")?)?,
        };
        match text.trim_start_matches(jsonc::BYTE_ORDER_MARK).trim_end_matches(['\r', '\n']) {
            "" => Err(EMPTY.into()),
            value if value.contains(['\0', char::REPLACEMENT_CHARACTER]) => Err(NOT_TEXT.into()),
            value => Ok(value.to_owned()),
        }
    }
}

fn run(words: &[String], home: &Home, timeout: Duration, cancel: &Cancel) -> Result<String, ConfigError> {
    let (program, args) = words.split_first().ok_or(EMPTY)?;
    let mut command =
        Command::new(os::find_program(program, std::env::var_os("PATH").as_deref(), home.root())?);
    let ran = os::capture(command.args(args).current_dir(home.root()), b"", timeout, MOST_BYTES, cancel)?;
    match ran.ending {
        Ending::Exited(0) => Ok(ran.stdout),
        ending => Err(ConfigError::System(format!("its command {ending}; run it yourself to see why"))),
    }
}

/// Takes only a plain file, since reading a pipe or a device might never end.
fn read(path: &Path) -> Result<String, ConfigError> {
    if !path.is_file() {
        return Err(ConfigError::System(format!("there is no plain file {}", path.display())));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    String::from_utf8(bytes).ok().filter(|text| text.len() <= MOST_BYTES).ok_or(NOT_TEXT.into())
}

impl Launch {
    /// This launch with its secrets and its `envFile` filled in. It may block, for `timeout` a secret.
    pub fn fetched(&self, home: &Home, timeout: Duration, cancel: &Cancel) -> Result<Launch, ConfigError> {
        let mut launch = self.clone();
        let Unfetched { secrets, env_file, own_variables } = std::mem::take(&mut launch.unfetched);
        for (name, source) in secrets {
            let value = source.fetch(home, timeout, cancel);
            let value =
                value.map_err(|cause| cause.within(format!("the secret {name} cannot be fetched")))?;
            launch.secrets.add_declared(&value);
            launch.endpoint.replace(&placeholder(&name), &value);
        }
        if let (Some(path), Endpoint::Process(process)) = (env_file, &mut launch.endpoint) {
            let bad_line = |number| {
                ConfigError::Invalid(format!("line {number} is not NAME=value, or its quote is not closed"))
            };
            let variables = read(&path)
                .and_then(|text| env_file::parse(&text).map_err(bad_line))
                .map_err(|cause| cause.within(format!("its envFile {} cannot be read", path.display())))?;
            for (name, value) in variables.into_iter().filter(|(name, _)| !own_variables.contains(name)) {
                launch.secrets.add_as(&value, is_secret_name(&name));
                match &mut process.sandbox {
                    Some(confinement) => confinement.env_file_variables.push((name, value)),
                    None => drop(process.env.insert(name.into(), value.into())),
                }
            }
        }
        Ok(launch)
    }
}

impl Endpoint {
    /// Replaces `from` wherever an entry's variables are expanded.
    fn replace(&mut self, from: &str, to: &str) {
        let in_text = |text: &mut String| *text = text.replace(from, to);
        let in_os_text = |text: &mut OsString| {
            if let Some(plain) = text.to_str() {
                *text = plain.replace(from, to).into();
            }
        };
        match self {
            Endpoint::Process(process) => {
                process.args.iter_mut().chain([&mut process.command]).for_each(in_text);
                process.env.values_mut().chain([process.cwd.as_mut_os_string()]).for_each(in_os_text);
            }
            Endpoint::Remote(remote) => {
                let headers = remote.headers.iter_mut().map(|(_, value)| value);
                let client = remote.oauth.client_id.iter_mut().chain(&mut remote.oauth.client_secret);
                headers.chain(client).chain([&mut remote.url]).for_each(in_text);
            }
        }
    }
}
