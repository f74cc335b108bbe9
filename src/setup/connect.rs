//! Adding the funnel to a client's config, moving its servers there, and undoing whatever the gateway did to it.

use std::collections::BTreeSet;

use super::clients::connection::{Changes, Connection, Uses};
use super::clients::{Server, entry};
use super::import::Importer;
use super::protect::{Protector, Report};
use crate::manage::ConfigEditor;
use crate::manage::entry_list::{POLICY, UPSTREAMS};

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub profiles: &'a [String],
    pub moves: bool,
    pub confines: bool,
    pub is_dry_run: bool,
}

/// What connecting a client comes to.
pub struct Connected<'a> {
    pub changes: Changes<'a>,
    /// For each server that cannot move.
    pub in_place: Vec<Report>,
    pub notes: Vec<String>,
}

/// Prepares the home, and returns what is to change in the client's file.
pub fn connect<'a>(
    editor: &ConfigEditor<'_>,
    connection: &'a Connection<'_>,
    options: Options<'_>,
) -> Result<Connected<'a>, String> {
    let (client, contents) = (connection.file.client, &connection.contents);
    let (mut protector, importer) =
        (Protector::new(editor, options.is_dry_run)?, Importer::new(editor, options.is_dry_run)?);
    let (mut movable, mut staying, mut notes) = (Vec::new(), Vec::new(), contents.notes.clone());
    for server in contents.servers.iter().filter(|server| !server.is_gateway) {
        match importer.reason_to_stay(client, server) {
            None if !options.moves && server.protected_as.is_some() => {
                staying.push((server, "it is protected in place".to_owned()))
            }
            None => movable.push(server),
            Some(reason) => staying.push((server, reason)),
        }
    }
    staying.extend(
        contents
            .elsewhere
            .iter()
            .filter(|server| !server.is_gateway)
            .map(|server| (server, "it is another project's".to_owned())),
    );

    // What the client restricts in ways that the funnel does not, it must not reach through the funnel.
    let upstream_of = |server: &Server| importer.upstream_of(client, server);
    let mut without: BTreeSet<String> = connection.funnel().map(entry::left_out).unwrap_or_default();
    for sibling in connection.file.siblings(&editor.home.project_dir()) {
        let other = Connection::open(editor.home, &sibling)?;
        without.extend(other.contents.servers.iter().filter_map(upstream_of));
        if other.contents.has_unprotected() {
            let path = sibling.path.display();
            notes
                .push(format!("The client also starts the servers of {path}, outside the gate; see --file."));
        }
    }
    for id in movable.iter().filter_map(|server| upstream_of(server)) {
        without.remove(&id);
    }
    without.extend(staying.iter().filter_map(|(server, _)| upstream_of(server)));

    let mut funnel = connection.new_funnel(options.profiles, &without, &importer.variables())?;
    entry::allow_time(client, &mut funnel, &movable);
    let mut changes = Changes { funnel: Some(funnel), ..Changes::default() };
    changes.uses.rules = importer.keep_prompts(client, &movable)?;
    if !options.moves {
        let names = Vec::from_iter(movable.iter().map(|server| server.place.name.as_str())).join(", ");
        notes.extend(
            (!names.is_empty()).then(|| {
                format!("The client still reaches {names} without the gate; --move takes them out.")
            }),
        );
        let kept_out = staying.iter().filter(|(server, _)| upstream_of(server).is_some());
        notes.extend(kept_out.map(|(server, reason)| {
            format!("{} is not in this client's funnel: {reason}.", server.place.name)
        }));
        return Ok(Connected { changes, in_place: Vec::new(), notes });
    }
    protector.confines = options.confines;
    for id in movable.iter().filter_map(|server| upstream_of(server)) {
        notes.extend(protector.confine(&id)?);
    }
    changes.moved = movable;
    let (servers, reasons): (Vec<_>, Vec<_>) = staying.into_iter().unzip();
    let mut in_place = protector.protect(&connection.launcher()?, &servers, &mut changes);
    for (report, reason) in in_place.iter_mut().zip(reasons) {
        report.notes.insert(0, format!("not moved, since {reason}"));
    }
    Ok(Connected { changes, in_place, notes })
}

/// Removes what the home had only for a client's file, and returns the ids. An imported upstream stays.
pub fn release(editor: &ConfigEditor<'_>, uses: &Uses) -> Result<Vec<String>, String> {
    let mut removed = Vec::new();
    for (id, entry) in UPSTREAMS.read(editor.home)? {
        if uses.upstreams.contains(&id) && entry.get("inPlace").is_some() {
            editor.remove_upstream(&id)?;
            removed.push(id);
        }
    }
    for (id, _) in POLICY.read(editor.home)?.into_iter().filter(|(id, _)| uses.rules.contains(id)) {
        editor.remove_policy_entry(&id)?;
        removed.push(id);
    }
    Ok(removed)
}
