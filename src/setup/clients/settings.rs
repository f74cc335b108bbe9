//! The other files in which a client restricts its servers. What we cannot carry over, we must at least notice.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::document::{self, children, in_file, real};
use super::{Client, ConfigFile, Hook, Server, claude, codex, entry, folder_in, gemini, opencode, toml};
use crate::catalog::Identity;
use crate::home::ConfigError;
use crate::wire::{Json, Object};

/// How deep a folder of agents, commands or policies is searched.
const DEPTH: usize = 4;

/// Where a client keeps settings.
pub(super) struct Layout {
    /// An organisation's folder: under `/etc`, and under `/Library/Application Support` on macOS.
    pub system: [&'static str; 2],
    pub in_project: &'static [&'static str],
    /// Files and folders in each of those and in the user's. `*` stands for any name.
    pub files: &'static [&'static str],
    /// The keys that `restrict` reads in full, or that restrict nothing.
    pub read: &'static [&'static str],
    /// Notes what one file says of one server.
    pub restrict: fn(&SettingsFile, &mut Server),
}

/// Cursor and VS Code also run the hooks in Claude Code's settings.
const EDITORS: Layout = Layout {
    system: ["cursor", "Cursor"],
    in_project: &[".cursor", ".vscode", ".github", ".windsurf"],
    files: &[
        "settings.json",
        "hooks.json",
        "hooks",
        "cli-config.json",
        "cli.json",
        "permissions.json",
        "agents",
    ],
    read: &["inputs"],
    restrict: |_, _| {},
};

/// One file, or one project's part of `~/.claude.json`.
#[derive(Default)]
pub(super) struct SettingsFile {
    pub path: PathBuf,
    /// The only project that it holds for.
    pub project: Option<PathBuf>,
    /// It holds in the project that we are in.
    pub holds_here: bool,
    /// It is the file whose servers are being read.
    pub is_own: bool,
    pub fields: Object,
    hooks: Vec<Hook>,
    /// All that is not read, in lower case.
    unread: String,
    fault: Option<ConfigError>,
}

/// Every file that may concern the servers of one config file.
pub(super) struct Settings {
    /// The project that we are in, as the client names it.
    pub project: PathBuf,
    files: Vec<SettingsFile>,
}

impl Client {
    fn layout(self) -> &'static Layout {
        match self {
            Client::ClaudeCode => &claude::LAYOUT,
            Client::Codex => &codex::LAYOUT,
            Client::Gemini => &gemini::LAYOUT,
            Client::OpenCode => &opencode::LAYOUT,
            Client::ClaudeDesktop => &Layout { in_project: &[], files: &[], ..EDITORS },
            Client::Cursor | Client::VsCode | Client::Windsurf => &EDITORS,
        }
    }
}

impl Settings {
    /// `root` is what `own` holds.
    pub fn around(own: &ConfigFile, root: &Object, here: &Path) -> Result<Settings, ConfigError> {
        let (client, user_file) = (own.client, own.client.user_file());
        let read = |path: &Path| if path == own.path { Ok(root.clone()) } else { parse(path) };
        let listing = match client {
            Client::ClaudeCode => read(&user_file)?,
            Client::Gemini => read(&client.user_folder().join("projects.json")).unwrap_or_default(),
            _ => read(&user_file).unwrap_or_default(),
        };
        let mut projects =
            BTreeSet::from_iter(listing.object("projects").iter().map(|(path, _)| PathBuf::from(path)));
        // A client files a project under the root of its repository.
        let repository = here.ancestors().find(|folder| folder.join(".git").exists());
        let known = [here].into_iter().chain(repository).find(|folder| projects.contains(*folder));
        let project = own.project.as_deref().or(known).unwrap_or(here).to_owned();
        let here = own.project.as_deref().unwrap_or(here);
        projects.extend([project.clone(), here.to_owned()]);

        let mut found = vec![(own.path.clone(), own.project.clone()), (user_file.clone(), None)];
        for project in [None].into_iter().chain(projects.into_iter().map(Some)) {
            found.extend(paths(client, project.as_deref()).into_iter().map(|path| (path, project.clone())));
        }
        let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
        for (path, holds_in) in found.into_iter().filter(|(path, _)| seen.insert(real(path))) {
            let file = |holds_in: Option<PathBuf>| SettingsFile {
                path: path.clone(),
                holds_here: holds_in.as_ref().is_none_or(|folder| *folder == project || folder == here),
                project: holds_in,
                is_own: path == own.path,
                ..SettingsFile::default()
            };
            if client == Client::ClaudeCode && path == user_file {
                let parts = claude::parts_of_user_file(&listing).into_iter();
                files.extend(parts.map(|(fields, holds_in)| file(holds_in).with_fields(fields, client)));
                continue;
            }
            // An import relies on the permissions in Claude Code's settings, so those must be valid.
            let must_be_valid = client == Client::ClaudeCode && claude::is_settings(&path);
            let fields = read(&path).and_then(|fields| match must_be_valid.then(|| claude::read(&fields)) {
                Some(Err(cause)) => Err(in_file(&path, cause)),
                _ => Ok(fields),
            });
            match (file(holds_in), fields) {
                (file, Ok(fields)) => files.push(file.with_fields(fields, client)),
                (file, Err(fault)) if must_be_valid && file.holds_here => return Err(fault),
                (file, Err(fault)) => files.push(SettingsFile { fault: Some(fault), ..file }),
            }
        }
        Ok(Settings { project, files })
    }

    pub fn notes(&self) -> Vec<String> {
        let faults = self.files.iter().flat_map(|file| &file.fault);
        faults.map(|fault| format!("These settings were not read: {fault}")).collect()
    }

    /// Gives `server` what every file says of it. An upstream is the same in every project, so it gets them all.
    pub fn apply_to(&self, server: &mut Server) {
        let (client, name, project) = (server.client, server.place.name.clone(), server.project.clone());
        let concerns = |file: &&SettingsFile| match (&file.project, &project) {
            (Some(own), Some(project)) => own == project || (file.holds_here && *project == self.project),
            _ => true,
        };
        let files = self.files.iter().filter(concerns);
        for file in files.clone() {
            (client.layout().restrict)(file, server);
            if file.fault.is_some() {
                server.doubt(file, "cannot be read");
            } else if may_name(&file.unread, &name) {
                server.doubt(file, "may name it");
            }
            let hooks = Vec::from_iter(file.hooks.iter().filter(|hook| hook.may_see(server)).cloned());
            let can_be_imported = client == Client::ClaudeCode && claude::is_settings(&file.path);
            // An imported hook runs in every project.
            if !hooks.is_empty() && (!can_be_imported || file.project.is_some()) {
                server.doubt(file, "has a hook that may see its tools");
            }
            server.hooks.extend(hooks.into_iter().filter(|_| can_be_imported));
        }
        if files.filter(|file| file.fields.object(client.table()).has(&name)).count() > 1 {
            server.doubts.push("the client has another entry of that name".to_owned());
        }
    }
}

impl SettingsFile {
    fn with_fields(self, fields: Object, client: Client) -> SettingsFile {
        let read = [client.layout().read, &[client.table(), "hooks"]].concat();
        // Of Claude Code's files, an editor takes only the hooks.
        let has_only_hooks = client != Client::ClaudeCode && self.path.iter().any(|part| part == ".claude");
        let is_bare_table = self.is_own && self.path.ends_with(".mcp.json");
        let unread =
            if is_bare_table || has_only_hooks { Object::new() } else { entry::without(&fields, &read) };
        let unread = Json::from(unread).text().to_lowercase();
        SettingsFile { hooks: Hook::all_in(&fields), unread, fields, ..self }
    }
}

/// The settings files of one project, or else of the user and the organisation.
fn paths(client: Client, project: Option<&Path>) -> Vec<PathBuf> {
    let Layout { system: [in_etc, on_macos], in_project, files, .. } = client.layout();
    let system = match (folder_in("TOOLFUNNEL_SYSTEM_DIR"), std::env::consts::OS) {
        (None, "macos") if client != Client::Codex => {
            Path::new("/Library/Application Support").join(on_macos)
        }
        (chosen, _) => chosen.unwrap_or("/etc".into()).join(in_etc),
    };
    let (mut folders, mut found) = (vec![client.user_folder(), system], Vec::new());
    if let Some(project) = project {
        folders = in_project.iter().map(|folder| project.join(folder)).collect();
        found = client.project_files().map(|own| project.join(own)).collect();
    }
    if matches!(client, Client::Cursor | Client::VsCode) {
        folders.push(project.map_or(Client::ClaudeCode.user_folder(), |project| project.join(".claude")));
    }
    let step = |paths: Vec<PathBuf>, name: &str| match name {
        "*" => paths.iter().flat_map(|folder| children(folder)).collect(),
        _ => paths.iter().map(|folder| folder.join(name)).collect(),
    };
    let mut level = Vec::from_iter(files.iter().flat_map(|file| file.split('/').fold(folders.clone(), step)));
    for _ in 0..DEPTH {
        found.extend(level.iter().cloned());
        level = step(level, "*");
    }
    found.retain(|path| match path.extension().and_then(|kind| kind.to_str()) {
        Some("json" | "jsonc" | "toml" | "md") => path.is_file(),
        // A plugin of opencode is a script, which counts as settings that cannot be read.
        Some("js" | "ts") => client == Client::OpenCode && path.is_file(),
        _ => false,
    });
    found
}

/// Of a Markdown file this gives the front matter, as one text.
fn parse(path: &Path) -> Result<Object, ConfigError> {
    let text = document::read(path)?.unwrap_or_default();
    let parsed = match path.extension().and_then(|kind| kind.to_str()) {
        Some("toml") => toml::parse(&text),
        Some("md") => {
            let front = text.trim_start_matches('\u{feff}').strip_prefix("---").unwrap_or_default();
            Ok(Object::of("front matter", front.split("\n---").next().unwrap_or_default()))
        }
        _ => document::parse_json(&text),
    };
    parsed.map_err(|cause| in_file(path, cause))
}

/// Whether `text` has the name of this server or of its tools, a wildcard for all servers, or a hook.
fn may_name(text: &str, server: &str) -> bool {
    const FOR_ANY: [&str; 7] = ["mcp__*", "mcp_*", "mcp__.", "mcp_.", "mcp(*", "pretooluse", "posttooluse"];
    const FOR_ONE: [&str; 5] = ["\"NAME\"", "mcp__NAME", "mcp_NAME", "mcp(NAME", "NAME/*"];
    let has =
        |name: &str| FOR_ONE.iter().any(|form| text.contains(&form.replace("NAME", &name.to_lowercase())));
    has(server) || has(&Identity::fit(server)) || FOR_ANY.iter().any(|form| text.contains(form))
}
