//! Going through the config files of clients and showing what came of each, for `protect` and `import`.

use serde::Serialize;

use crate::cli::shared::{Args, Done, Failure, JSON, fail_if, output};
use crate::manage;
use crate::setup::FileReport;
use crate::setup::clients::ConfigFile;
use crate::wire::{Json, Object};

pub struct FileResults<'a, T> {
    pub servers: Vec<(&'a ConfigFile, T)>,
    files: Vec<Object>,
    errors: Vec<String>,
}

impl<'a, T: Serialize> FileResults<'a, T> {
    /// Does `work` for each file, and prints its report at once. A broken file does not stop the others.
    pub fn of(
        args: &Args,
        files: &'a [ConfigFile],
        mut work: impl FnMut(&ConfigFile) -> manage::Result<FileReport<T>>,
        print_servers: impl Fn(&[T]) -> Done,
    ) -> Result<Self, Failure> {
        let mut results = FileResults { servers: Vec::new(), files: Vec::new(), errors: Vec::new() };
        for file in files {
            let report = work(file).map_err(|error| results.errors.push(error.to_string()));
            let Ok(FileReport { servers, notes }) = report else { continue };
            if !args.has(&JSON) {
                output::heading(format!("{}  {}", file.client.name(), file.path.display()))?;
                print_servers(&servers)?;
                output::lines(notes.iter().map(|note| format!("  {note}")))?;
            }
            let json = Object::of("client", file.client.name()).with("path", &*file.path);
            results.files.push(json.with("servers", Json::of(&servers)).with("notes", notes));
            results.servers.extend(servers.into_iter().map(|server| (file, server)));
        }
        Ok(results)
    }

    /// Names the broken files, and prints the JSON if that was asked for, with the fields of `more`.
    pub fn finish(self, args: &Args, more: Object, has_failed: fn(&T) -> bool) -> Done {
        if args.has(&JSON) {
            let report = Object::of("files", self.files).with_all(&more);
            output::json(&report.with("errors", Json::of(&self.errors)))?;
        }
        self.errors.iter().for_each(output::complain);
        fail_if(!self.errors.is_empty() || self.servers.iter().any(|(_, server)| has_failed(server)))
    }
}
