//! The values in a call's arguments, each with the role that its key gives it.

use std::collections::BTreeMap;

use crate::common::text;
use crate::wire::Json;
use crate::wire::scan::{self, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Path,
    /// A folder that the tool works in, and that the call's other paths may start from.
    WorkingFolder,
    /// A path, or source code.
    Source,
    Link,
    Recipient,
    /// Text or code that is stored, sent or searched for.
    Prose,
    Unknown,
}

/// The first row that fits a key gives its role. `*path` fits every key that ends in `path`.
const KEYS: [(Role, &[&str]); 7] = [
    (Role::Prose, &["*profile", "xpath", "jsonpath"]),
    (
        Role::WorkingFolder,
        &[
            "cwd",
            "root",
            "rootdir",
            "rootpath",
            "basedir",
            "basepath",
            "workdir",
            "workingdir",
            "workingdirectory",
            "repopath",
            "repositorypath",
            "projectdir",
            "projectpath",
            "projectroot",
            "workspacepath",
            "workspaceroot",
        ],
    ),
    (
        Role::Path,
        &[
            "*path",
            "*pathname",
            "*file",
            "*filename",
            "*dir",
            "*dirname",
            "*directory",
            "*directories",
            "*folder",
            "destination",
            "dest",
            "dst",
            "target",
        ],
    ),
    (Role::Source, &["source", "src"]),
    (
        Role::Link,
        &["*url", "*uri", "*link", "href", "*endpoint", "*webhook", "*host", "*hostname", "*domain"],
    ),
    (
        Role::Recipient,
        &[
            "to",
            "cc",
            "bcc",
            "replyto",
            "sendto",
            "forwardto",
            "*recipient",
            "recipientid",
            "*email",
            "*emailaddress",
            "toaddress",
            "toaddresses",
            "attendee",
            "invitee",
            "*channel",
            "channelid",
            "channelname",
            "chatid",
            "room",
            "roomid",
            "phone",
            "*phonenumber",
            "tonumber",
        ],
    ),
    (
        Role::Prose,
        &[
            "*content",
            "*text",
            "*string",
            "*body",
            "*message",
            "*description",
            "*comment",
            "*query",
            "*pattern",
            "*selector",
            "code",
            "command",
            "html",
            "markdown",
            "note",
            "observation",
            "prompt",
            "regex",
            "replacement",
            "script",
            "subject",
            "summary",
            "thought",
            "title",
        ],
    ),
];

impl Role {
    /// Letter case, separators, digits and a plural's `s` make no difference.
    pub fn of(key: &str) -> Role {
        let letters: String = text::caseless(key).chars().filter(|c| c.is_alphabetic()).collect();
        let singular = letters.strip_suffix('s').unwrap_or(&letters);
        let fits = |word: &&str| match word.strip_prefix('*') {
            Some(end) => letters.ends_with(end) || singular.ends_with(end),
            None => letters == *word || singular == *word,
        };
        KEYS.iter().find(|(_, words)| words.iter().any(fits)).map_or(Role::Unknown, |(role, _)| *role)
    }

    pub fn is_path(self) -> bool {
        matches!(self, Role::Path | Role::WorkingFolder | Role::Source)
    }
}

/// Every key and scalar, at any depth and without building a tree. A key's own role is unknown.
pub fn values(arguments: &Json) -> impl Iterator<Item = (Role, Token<'_>)> {
    const MOST_KNOWN_KEYS: usize = 256;
    let (mut role, mut outer, mut known) = (Role::Unknown, Vec::new(), BTreeMap::new());
    scan::tokens(arguments.text()).filter_map(move |(_, token)| {
        match token {
            Token::OpenObject | Token::OpenArray => outer.push(role),
            Token::Close => role = outer.pop().unwrap_or(Role::Unknown),
            Token::Key(literal) => {
                let key = scan::unquote(literal);
                role = match (outer.last(), &*key) {
                    (
                        Some(Role::Recipient),
                        "id" | "address" | "number" | "value" | "handle" | "user" | "username",
                    ) => Role::Recipient,
                    (Some(Role::Link), "value") => Role::Link,
                    (Some(Role::Path), "name") => Role::Path,
                    // The objects in a long array repeat their keys, so each key's role is remembered.
                    _ if known.len() < MOST_KNOWN_KEYS => {
                        *known.entry(literal).or_insert_with(|| Role::of(&key))
                    }
                    _ => Role::of(&key),
                };
                return Some((Role::Unknown, token));
            }
            Token::Text(_) | Token::Bare(_) => return Some((role, token)),
        }
        None
    })
}
