//! Works out which files a confined program may read and write.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::Sandbox;
use super::places::{self, MEMORY_SERVER};
use crate::home::Home;
use crate::home::expose::Process;
use crate::os;
use crate::os::sandbox::{Paths, SYSTEM_FOLDERS, is_inside};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Why a path is granted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    System,
    Runtime,
    /// It follows from the entry: the project, the folder of a script or of a database.
    Implied,
    /// The entry names it.
    Named,
    OwnFolder,
}

pub struct Grant {
    pub path: PathBuf,
    pub reason: Reason,
    pub is_writable: bool,
}

pub struct Reach {
    pub grants: Vec<Grant>,
    pub read: Paths,
    pub write: Paths,
    /// A database beside which the program can make no files.
    pub unusable_database: Option<PathBuf>,
}

impl Reach {
    /// Only looks at files, and changes none.
    pub fn of(Sandbox { home, process, confinement, own }: &Sandbox<'_>) -> Reach {
        let (user, rules) = (&own.user, &confinement.rules);
        let project = home.project_dir();
        let in_project =
            |paths: &[String]| Vec::from_iter(paths.iter().map(|path| absolute(path, &project, user)));
        let mut wanted = Wanted { home, process, user, grants: Vec::new(), databases: Vec::new() };
        wanted.read(Reason::System, SYSTEM_FOLDERS.iter().map(PathBuf::from));
        wanted.add_runtimes();
        wanted.add_named_paths(&confinement.own_variables);
        // A hook may name a program that others need too, such as its interpreter.
        let is_program = |path: &PathBuf| {
            path.parent().is_some_and(|folder| folder.ends_with("bin")) && os::files::is_executable(path)
        };
        let (programs, gateway_files): (Vec<_>, Vec<_>) =
            both_forms(&confinement.hidden).into_iter().partition(is_program);
        if !wanted.is_too_wide(&project) && !is_within(&resolve(&project).0, &gateway_files) {
            wanted.write(Reason::Implied, [project.clone()]);
        }
        wanted.write(Reason::Named, own.earlier_installs());
        wanted.grants.iter_mut().for_each(|grant| grant.is_writable &= !rules.only_listed_writes);
        wanted.read(Reason::Named, in_project(&rules.allow_read));
        wanted.write(Reason::Named, in_project(&rules.allow_write));
        wanted.read(Reason::OwnFolder, [own.settings()]);
        wanted.write(Reason::OwnFolder, [own.data()]);
        wanted.read(Reason::Named, own.plain_settings());

        let hidden = [gateway_files, both_forms(&well_known_secrets(user))].concat();
        let unreadable = both_forms(&in_project(&rules.deny_read));
        let unwritable = [both_forms(&in_project(&rules.deny_write)), unreadable.clone(), programs].concat();
        let mut grants = admit(wanted.grants, &hidden);
        grants.retain(|grant| grant.reason == Reason::OwnFolder || !is_within(&grant.path, &unreadable));
        for grant in grants.iter_mut().filter(|grant| grant.reason != Reason::OwnFolder) {
            grant.is_writable &= !is_within(&grant.path, &unwritable);
        }
        let paths = |keep: fn(&&Grant) -> bool, denied: Vec<PathBuf>| {
            let mut granted = Vec::from_iter(grants.iter().filter(keep).map(|grant| grant.path.clone()));
            granted.sort();
            granted.dedup();
            Paths { granted, except: [denied, hidden.clone()].concat() }
        };
        let (read, write) = (paths(|_| true, unreadable), paths(|grant| grant.is_writable, unwritable));
        let is_usable =
            |database: &Path| write.holds_all_of(&resolve(database.parent().unwrap_or(database)).0);
        let unusable_database = wanted.databases.into_iter().find(|database| !is_usable(database));
        Reach { grants, read, write, unusable_database }
    }
}

/// The paths that an entry asks for, as they are written.
struct Wanted<'a> {
    home: &'a Home,
    process: &'a Process,
    user: &'a Path,
    grants: Vec<Grant>,
    databases: Vec<PathBuf>,
}

impl Wanted<'_> {
    fn read(&mut self, reason: Reason, paths: impl IntoIterator<Item = PathBuf>) {
        self.grants.extend(paths.into_iter().map(|path| Grant { path, reason, is_writable: false }));
    }

    fn write(&mut self, reason: Reason, paths: impl IntoIterator<Item = PathBuf>) {
        self.grants.extend(paths.into_iter().map(|path| Grant { path, reason, is_writable: true }));
    }

    /// The user's folder, and those above it, are granted only if the entry names them.
    fn is_too_wide(&self, folder: &Path) -> bool {
        resolve(self.user).0.starts_with(resolve(folder).0)
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.process.env.get(OsStr::new(name)).map(AsRef::as_ref)
    }

    fn listed_in(&self, name: &str) -> Vec<PathBuf> {
        let paths = self.variable(name).into_iter().flat_map(std::env::split_paths);
        paths.filter(|path| path.is_absolute() && !is_system(path) && !self.is_too_wide(path)).collect()
    }

    /// Adds the program, and the others that it may start.
    fn add_runtimes(&mut self) {
        let Process { command, cwd, .. } = self.process;
        if let Ok(program) = os::find_program(command, self.variable("PATH"), cwd) {
            self.add_program(program);
        }
        for bin in self.listed_in("PATH") {
            self.read(Reason::Runtime, places::installation(&bin, self.user));
            self.read(Reason::Runtime, [bin]);
        }
        self.read(Reason::Runtime, places::RUNTIMES.iter().map(|path| self.user.join(path)));
        for name in places::READ_BY_VARIABLE {
            self.read(Reason::Runtime, self.listed_in(name));
        }
        if !self.is_too_wide(cwd) && cwd != self.home.root() {
            self.read(Reason::Implied, [cwd.clone()]);
        }
    }

    fn add_program(&mut self, program: PathBuf) {
        let (real, links) = resolve(&program);
        for path in [Some(program.clone()), interpreter(&real)].into_iter().flatten() {
            let bins =
                [resolve(&path).0, path].into_iter().filter_map(|path| Some(path.parent()?.to_owned()));
            for bin in bins.filter(|bin| !is_system(bin)) {
                self.read(Reason::Runtime, places::installation(&bin, self.user));
            }
        }
        // Reached through the program's own path, so that a link on the way is judged like any other.
        let through_links = |folder: &Path| {
            let steps = real.strip_prefix(folder).map_or(0, |rest| rest.components().count());
            let start = if links.is_empty() { &real } else { &program };
            start.join(PathBuf::from_iter(std::iter::repeat_n(Component::ParentDir, steps)))
        };
        let memory_server = real.ancestors().find(|folder| folder.ends_with(MEMORY_SERVER));
        self.write(Reason::Implied, memory_server.map(through_links));
        if !is_system(&real) {
            let package = places::package(&real, &[self.user, self.home.root()]).map(through_links);
            // The package itself may be a hidden folder, such as `mcp` in the home.
            let folders = package.iter().flat_map(|path| [path.clone(), path.join("node_modules")]);
            self.read(Reason::Implied, folders);
            self.read(Reason::Named, [program]);
        }
    }

    /// Adds the paths in its arguments, and in the variables that its entry sets.
    fn add_named_paths(&mut self, own_variables: &[String]) {
        let Process { args, env, cwd, .. } = self.process;
        let is_for_data =
            |name: &&String| *name != "PATH" && !places::READ_BY_VARIABLE.contains(&name.as_str());
        let variables = own_variables.iter().filter(is_for_data);
        let variables =
            variables.filter_map(|name| Some((name.as_str(), env.get(OsStr::new(name))?.to_str()?)));
        let options =
            args.iter().map(|arg| arg.split_once('=').filter(|_| arg.starts_with('-')).unwrap_or(("", arg)));
        for (name, value) in options.chain(variables) {
            let value =
                ["sqlite:///", "file://"].iter().find_map(|start| value.strip_prefix(start)).unwrap_or(value);
            // A plain word, such as a subcommand, is no path even if a folder has that name.
            if !value.contains(['/', '.', '~']) || value.contains("://") {
                continue;
            }
            let path = absolute(value, cwd, self.user);
            if places::is_database(&path) || (name == "MEMORY_FILE_PATH" && value.starts_with('/')) {
                let folder = path.ancestors().skip(1).find(|folder| folder.exists());
                let folder = folder.filter(|folder| !self.is_too_wide(folder) && !is_system(folder));
                self.write(Reason::Implied, folder.map(Path::to_owned));
                self.databases.push(path.clone());
                self.write(Reason::Named, [path]);
            } else if places::is_script(&path) && path.is_file() || os::files::is_executable(&path) {
                self.add_program(path);
            } else {
                self.write(Reason::Named, [path]);
            }
        }
    }
}

/// Resolves the wanted paths. Leaves out those that do not exist, and those that lead through an unsafe link.
fn admit(wanted: Vec<Grant>, hidden: &[PathBuf]) -> Vec<Grant> {
    let may_exist = |grant: &Grant| grant.reason != Reason::Runtime || grant.path.exists();
    let resolved =
        Vec::from_iter(wanted.into_iter().filter(may_exist).map(|grant| (resolve(&grant.path), grant)));
    let writable = resolved.iter().filter(|(_, grant)| grant.is_writable);
    let writable = Vec::from_iter(writable.map(|((path, _), _)| path.clone()));
    let admitted = resolved.into_iter().filter(|((path, links), grant)| {
        // The program itself may have made such a link, to be granted its target at the next start.
        let is_planted = links.iter().any(|link| writable.iter().any(|folder| is_inside(link, folder)));
        let uncovers_secret = (is_within(path, hidden) && !is_within(&grant.path, hidden))
            || (grant.reason != Reason::Named && hidden.contains(path));
        match grant.reason {
            Reason::OwnFolder => true,
            Reason::System => path.exists(),
            _ => !is_planted && !uncovers_secret && path.exists(),
        }
    });
    admitted.map(|((path, _), grant)| Grant { path, ..grant }).collect()
}

fn well_known_secrets(user: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(places::HIDDEN.iter().map(|path| user.join(path)));
    if let Some(moved) = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from) {
        let in_config = places::HIDDEN.iter().filter_map(|path| path.strip_prefix(".config/"));
        paths.extend(in_config.map(|path| moved.join(path)));
    }
    paths.extend(places::HIDDEN_BY_VARIABLE.iter().filter_map(std::env::var_os).map(PathBuf::from));
    paths.extend(places::HIDDEN_FROM_ROOT.iter().filter(|_| os::user_id() == 0).map(PathBuf::from));
    paths.retain(|path| path.is_absolute());
    paths
}

/// Each path as it resolves, and as it is written. The second keeps a link on the way from being replaced.
fn both_forms(paths: &[PathBuf]) -> Vec<PathBuf> {
    // Most share their folder. Resolving that only once saves about a millisecond at each launch.
    let (mut folders, mut forms) = (HashMap::new(), Vec::new());
    for path in paths {
        let folder = path.parent().unwrap_or(path);
        let mut real = folders.entry(folder).or_insert_with(|| resolve(folder).0).clone();
        walk(path.strip_prefix(folder).unwrap_or(path), &mut real, &mut Vec::new());
        forms.extend([real, path.clone()]);
    }
    forms.dedup();
    forms
}

fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.as_os_str() == folder.as_os_str() || is_inside(path, folder))
}

fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

fn absolute(written: &str, base: &Path, user: &Path) -> PathBuf {
    let in_user = Path::new(written).strip_prefix("~").map(|rest| user.join(rest));
    in_user.unwrap_or_else(|_| base.join(written)).components().collect()
}

/// Where an absolute path leads, whether or not that exists, and the links on the way.
fn resolve(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let (mut at, mut links) = (PathBuf::new(), Vec::new());
    walk(path, &mut at, &mut links);
    (at, links)
}

fn walk(path: &Path, at: &mut PathBuf, links: &mut Vec<PathBuf>) {
    for step in path.components() {
        match step {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            Component::RootDir | Component::Prefix(_) => at.push(step),
            Component::Normal(name) => {
                at.push(name);
                if let Some(target) = at.read_link().ok().filter(|_| links.len() < MOST_LINKS) {
                    links.push(at.clone());
                    at.pop();
                    walk(&target, at, links);
                }
            }
        }
    }
}

/// The program that a script's first line names.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    let length = script.is_file().then(|| File::open(script)?.read(&mut start))?.ok()?;
    let line = String::from_utf8_lossy(start[..length].strip_prefix(b"#!")?);
    line.split_whitespace().next().filter(|path| path.starts_with('/')).map(PathBuf::from)
}
