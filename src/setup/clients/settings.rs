//! The other files in which a client restricts its servers. What we cannot carry over, we must at least notice.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::document::{self, FileError, Format};
use super::{Carried, Client, ConfigFile, Server, claude, codex, entry, folder_in, gemini, opencode};
use crate::catalog::Identity;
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
    pub restrict: fn(&SettingsFile, &str, &Object, &mut Carried),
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
    restrict: |_, _, _, _| {},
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
    pub hooks: Vec<Hook>,
    /// All that is not read, in lower case.
    unread: String,
    fault: Option<FileError>,
}

/// A hook that a client runs around tool calls.
#[derive(Clone, Debug, Default)]
pub struct Hook {
    pub event: String,
    pub matcher: String,
    pub handler: Object,
}

/// Every file that may concern the servers of one config file.
pub(super) struct Settings {
    client: Client,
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
    pub fn around(own: &ConfigFile, root: &Object, here: &Path) -> Result<Settings, FileError> {
        let client = own.client;
        let user = if own.is_of_user() { Ok(root.clone()) } else { parse(&client.user_file()) };
        let user = if client == Client::ClaudeCode { user? } else { user.unwrap_or_default() };
        let listed = match client {
            Client::Gemini => parse(&client.user_folder().join("projects.json")).unwrap_or_default(),
            _ => user.clone(),
        };
        let mut projects: BTreeSet<PathBuf> =
            listed.object("projects").iter().map(|(path, _)| path.into()).collect();
        // A client files a project under the root of its repository.
        let repository = here.ancestors().find(|folder| folder.join(".git").exists());
        let known = [here].into_iter().chain(repository).find(|folder| projects.contains(*folder));
        let project = own.project.as_deref().or(known).unwrap_or(here).to_owned();
        let here = own.project.as_deref().unwrap_or(here);
        projects.extend([project.clone(), here.to_owned()]);

        let mut found = vec![(own.path.clone(), own.project.clone()), (client.user_file(), None)];
        found.extend(paths(client, None).into_iter().map(|path| (path, None)));
        for project in &projects {
            found.extend(paths(client, Some(project)).into_iter().map(|path| (path, Some(project.clone()))));
        }
        let mut seen = BTreeSet::new();
        found.retain(|(path, _)| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));

        let mut files = Vec::new();
        for (path, holds_in) in found {
            let is_own = path == own.path;
            let parts = match client {
                Client::ClaudeCode if path == client.user_file() => claude::parts_of_user_file(&user),
                _ if is_own => vec![(Ok(root.clone()), holds_in)],
                _ => vec![(parse(&path), holds_in)],
            };
            for (fields, holds_in) in parts {
                let holds_here = holds_in.as_ref().is_none_or(|folder| *folder == project || folder == here);
                let file = SettingsFile {
                    path: path.clone(),
                    project: holds_in,
                    holds_here,
                    is_own,
                    ..Default::default()
                };
                files.push(file.holding(fields, client)?);
            }
        }
        Ok(Settings { client, project, files })
    }

    pub fn notes(&self) -> Vec<String> {
        let faults = self.files.iter().flat_map(|file| &file.fault);
        faults.map(|fault| format!("These settings were not read: {fault}")).collect()
    }

    /// Gives `server` what every file says of it. An upstream is the same in every project, so it gets them all.
    pub fn apply_to(&self, server: &mut Server) {
        let Server { place, original, project, carried: Ok(carried), .. } = server else { return };
        let concerns = |file: &&SettingsFile| match (&file.project, &*project) {
            (Some(own), Some(project)) => own == project || (file.holds_here && *project == self.project),
            _ => true,
        };
        let (name, mut entries) = (&place.name, 0);
        for file in self.files.iter().filter(concerns) {
            (self.client.layout().restrict)(file, name, original, carried);
            entries += usize::from(file.fields.object(self.client.table()).get(name).is_some());
            if file.fault.is_some() {
                carried.doubt(&file.path, "cannot be read");
            } else if may_name(&file.unread, name) {
                carried.doubt(&file.path, "may name it");
            }
            let hooks = file.hooks.iter().filter(|hook| hook.may_see(self.client, name));
            let can_be_imported = self.client == Client::ClaudeCode && claude::is_settings(&file.path);
            carried.hooks.extend(hooks.clone().filter(|_| can_be_imported).cloned());
            // An imported hook runs in every project.
            if hooks.count() > 0 && (!can_be_imported || file.project.is_some()) {
                carried.doubt(&file.path, "has a hook that may see its tools");
            }
        }
        if entries > 1 {
            carried.doubts.push("the client has another entry of that name".to_owned());
        }
    }
}

impl SettingsFile {
    fn holding(self, fields: Result<Object, FileError>, client: Client) -> Result<SettingsFile, FileError> {
        let checked = |fields: Object| match client {
            Client::ClaudeCode if claude::is_settings(&self.path) => claude::check(&self.path, fields),
            _ => Ok(fields),
        };
        let fields = match fields.and_then(checked) {
            Ok(fields) => fields,
            // Its permissions are what an import relies on.
            Err(fault)
                if client == Client::ClaudeCode && self.holds_here && claude::is_settings(&self.path) =>
            {
                return Err(fault);
            }
            Err(fault) => return Ok(SettingsFile { fault: Some(fault), ..self }),
        };
        let read = [client.layout().read, &[client.table(), "hooks"]].concat();
        // Of Claude Code's files, an editor takes only the hooks.
        let is_borrowed = client != Client::ClaudeCode && self.path.iter().any(|part| part == ".claude");
        let is_bare_table = self.is_own && self.path.ends_with(".mcp.json");
        let unread =
            if is_bare_table || is_borrowed { Object::new() } else { entry::split(&fields, &read).1 };
        let unread = Json::from(unread).text().to_lowercase();
        Ok(SettingsFile { hooks: tool_hooks(&fields), unread, fields, ..self })
    }
}

/// The settings files of one project, or else of the user and the organisation.
fn paths(client: Client, project: Option<&Path>) -> Vec<PathBuf> {
    let layout = client.layout();
    let system = match (folder_in("TOOLFUNNEL_SYSTEM_DIR"), std::env::consts::OS) {
        (Some(folder), _) => folder.join(layout.system[0]),
        (None, "macos") if client != Client::Codex => {
            Path::new("/Library/Application Support").join(layout.system[1])
        }
        (None, _) => Path::new("/etc").join(layout.system[0]),
    };
    let mut folders = match project {
        Some(project) => layout.in_project.iter().map(|folder| project.join(folder)).collect(),
        None => vec![client.user_folder(), system],
    };
    if matches!(client, Client::Cursor | Client::VsCode) {
        folders.push(
            project.map_or_else(|| Client::ClaudeCode.user_folder(), |project| project.join(".claude")),
        );
    }
    let step = |paths: Vec<PathBuf>, name: &str| match name {
        "*" => paths.iter().flat_map(|folder| children(folder)).collect(),
        _ => paths.iter().map(|folder| folder.join(name)).collect(),
    };
    let mut found = Vec::from_iter(
        project.iter().flat_map(|project| client.project_files().map(|own| project.join(own))),
    );
    let mut level: Vec<PathBuf> =
        layout.files.iter().flat_map(|pattern| pattern.split('/').fold(folders.clone(), step)).collect();
    for _ in 0..DEPTH {
        found.extend(level.iter().cloned());
        level = step(level, "*");
    }
    // A plugin of opencode is a script, which counts as settings that cannot be read.
    let kinds = ["json", "jsonc", "toml", "md"]
        .into_iter()
        .chain(["js", "ts"].into_iter().filter(|_| client == Client::OpenCode));
    let is_settings = |path: &PathBuf| kinds.clone().any(|kind| path.extension() == Some(kind.as_ref()));
    found.retain(|path| is_settings(path) && path.is_file());
    found
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths =
        Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|child| child.path()));
    paths.sort();
    paths
}

/// Of a Markdown file this gives the front matter, as one text.
fn parse(path: &Path) -> Result<Object, FileError> {
    let text = document::read(path)?.unwrap_or_default();
    let parsed = match path.extension().and_then(|kind| kind.to_str()) {
        Some("toml") => Format::Toml.parse(&text),
        Some("md") => {
            let front = text.trim_start_matches('\u{feff}').strip_prefix("---").unwrap_or_default();
            Ok(Object::new().with("front matter", front.split("\n---").next().unwrap_or_default()))
        }
        _ => Format::Json.parse(&text),
    };
    parsed.map_err(|cause| FileError::new(path, cause))
}

/// Whether `text` has the name of this server or of its tools, a wildcard for all servers, or a hook.
fn may_name(text: &str, server: &str) -> bool {
    const FOR_ANY: [&str; 7] = ["mcp__*", "mcp_*", "mcp__.", "mcp_.", "mcp(*", "pretooluse", "posttooluse"];
    let spellings = [server, &Identity::fit(server)].map(str::to_lowercase);
    let forms = spellings.iter().flat_map(|name| {
        [
            format!("\"{name}\""),
            format!("mcp__{name}"),
            format!("mcp_{name}"),
            format!("mcp({name}"),
            format!("{name}/*"),
        ]
    });
    forms.chain(FOR_ANY.map(str::to_owned)).any(|form| text.contains(&form))
}

/// The hooks under `hooks` for events that have to do with tools, in the layout that all clients share.
fn tool_hooks(settings: &Object) -> Vec<Hook> {
    // A plugin may name another file for its hooks, and that could hold any.
    let is_elsewhere = settings.get("hooks").is_some_and(|hooks| !hooks.is_object() && !hooks.is_null());
    let mut hooks = Vec::from_iter(is_elsewhere.then(Hook::default));
    for (event, groups) in settings.object("hooks").iter() {
        if !["tool", "mcp", "permission"].iter().any(|word| event.to_lowercase().contains(word)) {
            continue;
        }
        for group in groups.decode::<Vec<Object>>().unwrap_or_else(|_| vec![Object::new()]) {
            let matcher: String = group.read("matcher").unwrap_or_default();
            let handlers = group.read::<Vec<Object>>("hooks").unwrap_or_else(|| vec![group.clone()]);
            hooks.extend(handlers.into_iter().map(|handler| Hook {
                event: event.to_owned(),
                matcher: matcher.clone(),
                handler,
            }));
        }
    }
    hooks
}

impl Hook {
    /// Whether it may run for some tool of `server`, whose tools are not known yet.
    fn may_see(&self, client: Client, server: &str) -> bool {
        let prefix = match client {
            Client::ClaudeCode | Client::Codex => format!("mcp__{}__", Identity::fit(server)),
            Client::Gemini => format!("mcp_{server}_"),
            _ => return true,
        };
        let is_excluded =
            |rule: String| claude::tools_of(rule.split('(').next().unwrap_or_default(), &prefix).is_none();
        may_match(&self.matcher, &prefix, client != Client::Gemini)
            && !self.handler.read("if").is_some_and(is_excluded)
    }
}

/// Whether `matcher` may take a name that begins with `prefix`. It is a regex that may match anywhere in the name,
/// except that with `has_lists` plain words are whole names.
fn may_match(matcher: &str, prefix: &str, has_lists: bool) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    let anchored = matcher.strip_prefix("^(").and_then(|rest| rest.strip_suffix(")$"));
    let words = anchored.or(Some(matcher).filter(|_| has_lists && !matcher.is_empty()));
    if let Some(words) =
        words.filter(|words| words.chars().all(|letter| is_plain(letter) || " ,|".contains(letter)))
    {
        return words.split([',', '|']).any(|name| name.trim().starts_with(prefix));
    }
    matcher.contains('(')
        || matcher.split('|').any(|branch| {
            let Some(start) =
                branch.strip_prefix('^').or(Some(branch).filter(|_| branch.starts_with("mcp_")))
            else {
                return true;
            };
            let mut literal = &start[..start.find(|letter| !is_plain(letter)).unwrap_or(start.len())];
            // The last letter may be optional.
            if start[literal.len()..].starts_with(['?', '*', '{']) {
                literal = &literal[..literal.len().saturating_sub(1)];
            }
            literal.starts_with(prefix) || prefix.starts_with(literal)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matcher_is_ruled_out_only_if_no_name_of_the_server_can_match() {
        let may = [
            "",
            "*",
            ".*",
            ".*__drop",
            "drop$",
            "mcp__git__push",
            "Bash|mcp__git__.*",
            "mcp__.*",
            "mcp__(git|db)__.*",
            "mcp__gitx?__.*",
        ];
        for matcher in may {
            assert!(may_match(matcher, "mcp__git__", true), "{matcher}");
        }
        for matcher in ["Bash", "Edit|Write", "^(Edit|Write)$", "^Bash$", "mcp__github__.*", "mcp__db__query"]
        {
            assert!(!may_match(matcher, "mcp__git__", true), "{matcher}");
        }
        assert!(may_match("drop", "mcp_git_", false));
    }
}
