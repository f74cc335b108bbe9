//! `tools/tools.register.json`: the local tools, resources and prompts.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::ConfigError::{self, Invalid};
use super::given::Code;
use super::sandbox::SandboxSetting;
use super::settings::{FormatVersion, Millis};
use super::template;
use crate::wire::{Json, Object};

/// The file with its entries still unread, since a bad one disables only itself.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Register {
    #[serde(rename = "version")]
    _version: FormatVersion,
    pub tools: Vec<Json>,
    pub resources: Vec<Json>,
    pub prompts: Vec<Json>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a tool")]
pub struct LocalTool {
    pub id: String,
    /// A title for people. The default is the id.
    pub name: Option<String>,
    pub summary: String,
    pub category: String,
    pub instructions: String,
    pub input_schema: Option<Json>,
    pub mode: Option<Mode>,
    pub invoke: Option<Invoke>,
    pub sandbox: Option<SandboxSetting>,
    pub timeout_ms: Option<Millis>,
    /// Labels for a rule's `permission`.
    pub permissions: Vec<String>,
    /// MCP's, for a rule's `hints`.
    pub annotations: Option<Json>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Gateway,
    Reference,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Invoke {
    Script {
        path: String,
    },
    Shell {
        command: String,
    },
    /// A program and its arguments, with `{name}` placeholders.
    Exec {
        command: Vec<String>,
    },
    #[serde(skip)]
    Code(Code),
    /// Named after the tool's id unless `name` says otherwise.
    Builtin {
        name: Option<String>,
    },
}

impl LocalTool {
    /// Whether `id` belongs to the management tools, which are built in, whatever the register says.
    pub fn is_management(id: &str) -> bool {
        id.starts_with("tf_") || id == "mcp_status"
    }

    /// What runs for a call. A reference tool has nothing: its instructions are the result.
    pub fn runs(&self) -> Option<&Invoke> {
        self.invoke.as_ref().filter(|_| self.mode != Some(Mode::Reference))
    }

    /// Its input schema. An `exec` tool without one takes its placeholders, and requires those that are not in an option.
    pub fn schema(&self) -> Object {
        let schema = match (&self.input_schema, &self.invoke) {
            (None, Some(Invoke::Exec { command })) => {
                let (mut properties, mut required) = (Object::new(), Vec::new());
                for word in command {
                    for name in template::pieces(word, |_| true).filter_map(|(_, name)| name) {
                        properties.set(name.to_owned(), Object::new().with("type", "string"));
                        required
                            .extend((!word.starts_with('-') && !required.contains(&name)).then_some(name));
                    }
                }
                Object::new().with("properties", properties).with("required", Json::of(&required))
            }
            (schema, _) => schema.as_ref().and_then(Json::to_object).unwrap_or_default(),
        };
        schema.with("type", "object")
    }

    fn check_exec(&self, command: &[String]) -> Result<(), ConfigError> {
        let properties = self.schema().object("properties");
        let first_piece = |word| template::pieces(word, |name| properties.get(name).is_some()).next();
        let names_option = |word| matches!(first_piece(word), Some(("-" | "--", Some(_))));
        match command.first().and_then(|program| first_piece(program)) {
            Some((_, None)) if !command.iter().any(|word| names_option(word)) => Ok(()),
            _ => {
                Err(r#""command" needs a program, and no placeholder may choose the program or an option"#
                    .into())
            }
        }
    }

    pub fn check(&self) -> Result<(), ConfigError> {
        if self.id.trim().is_empty() {
            return Err(r#"it needs an "id""#.into());
        }
        if self.id.starts_with("toolfunnel_") || self.id == "passthrough" {
            return Err("that id is reserved".into());
        }
        if self.input_schema.as_ref().is_some_and(|schema| !schema.is_object()) {
            return Err(r#""inputSchema" must be an object"#.into());
        }
        match &self.invoke {
            None if self.mode == Some(Mode::Gateway) => Err(r#"the mode "gateway" needs an "invoke""#.into()),
            Some(Invoke::Script { path }) => script_path("tools", path).map(drop),
            Some(Invoke::Exec { command }) => self.check_exec(command),
            _ => Ok(()),
        }
    }
}

/// The place of a script below `<folder>/scripts/`, starting with `scripts`. `written` may include either folder.
pub fn script_path(folder: &str, written: &str) -> Result<PathBuf, ConfigError> {
    let path = [".", folder, "scripts"]
        .iter()
        .fold(Path::new(written), |path, start| path.strip_prefix(start).unwrap_or(path));
    if path.as_os_str().is_empty() || !path.components().all(|step| matches!(step, Component::Normal(_))) {
        return Err(Invalid(format!("the script {written:?} must be a file under {folder}/scripts/")));
    }
    Ok(Path::new("scripts").join(path))
}
