//! `@destinations`: the hosts, mail addresses and recipients that a call names.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::arguments::{self, Role};
use crate::common::crypto;
use crate::wire::Json;
use crate::wire::scan::{self, Token};

/// Browsers take these for links even with no `//` after the colon.
const WEB_SCHEMES: [&str; 5] = ["http", "https", "ws", "wss", "ftp"];
const HOSTLESS_SCHEMES: [&str; 4] = ["data:", "file:", "mailto:", "about:"];
/// The longest name that DNS and mail allow, with room for a port and a password.
const LONGEST: usize = 1024;
/// If a call has more, the rest count as one destination that is in doubt.
const MOST: usize = 10_000;

/// Each name in lower case, and whether it is in doubt: two programs could read it as different places. A name that
/// is in doubt stays as it was written.
#[derive(Debug, Default, PartialEq)]
pub struct Destinations(pub BTreeMap<String, bool>);

impl Destinations {
    pub fn of(arguments: &Json) -> Destinations {
        let mut found = Destinations::default();
        for (role, token) in arguments::values(arguments) {
            match token {
                Token::Key(literal) | Token::Text(literal) => found.add_value(role, &scan::unquote(literal)),
                Token::Bare(number) if role == Role::Recipient && number.parse::<f64>().is_ok() => {
                    found.add(number, false)
                }
                _ => {}
            }
            if found.0.len() > MOST {
                let rest = format!("more than {MOST} others, {}", crypto::sha256(arguments.text()));
                found.0.insert(rest, true);
                break;
            }
        }
        found
    }

    fn add(&mut self, name: &str, is_in_doubt: bool) {
        if self.0.len() <= MOST {
            *self.0.entry(name.to_lowercase()).or_default() |= is_in_doubt;
        }
    }

    fn add_value(&mut self, role: Role, value: &str) {
        if role == Role::Recipient {
            for recipient in value.split([',', ';', '\n']).map(str::trim).filter(|part| !part.is_empty()) {
                let named = self.add_all_in_text(recipient);
                if named == 0
                    || named < recipient.matches('@').count()
                    || self.has_more_than_addresses(recipient)
                {
                    self.add(recipient, named > 0);
                }
            }
        }
        if role != Role::Prose {
            self.add_whole_link(value, role == Role::Link);
        }
        self.add_all_in_text(value);
    }

    /// Whether a recipient has an address and something else that a tool could send to, beside a display name.
    fn has_more_than_addresses(&self, recipient: &str) -> bool {
        let inside =
            recipient.strip_suffix('>').and_then(|rest| rest.split_once('<')).map(|(_, inside)| inside);
        let is_known = |word: &str| self.0.contains_key(word.to_lowercase().trim_start_matches("mailto:"));
        recipient.contains('@') && !inside.unwrap_or(recipient).split_whitespace().all(is_known)
    }

    /// Reads all of `value` as one link, as a tool would that fetches it. Unless `is_link`, it needs a scheme.
    fn add_whole_link(&mut self, value: &str, is_link: bool) {
        let value = value.trim_matches(|c: char| c <= ' ');
        // Browsers drop these wherever they stand.
        let mut letters = value.chars().filter(|c| !['\t', '\r', '\n'].contains(c));
        let plain: String = letters.by_ref().take(LONGEST).collect();
        let scheme = plain.split_once(':').filter(|(scheme, rest)| {
            is_web_scheme(scheme) || rest.starts_with("//") && scheme.chars().all(is_scheme_letter)
        });
        let rest = match scheme {
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("file") => return,
            Some((_, rest)) => rest,
            None if !is_link || plain.starts_with('/') && !plain[1..].starts_with(['/', '\\']) => return,
            None if HOSTLESS_SCHEMES.iter().any(|scheme| plain.starts_with(scheme)) => return,
            None => &plain,
        };
        let rest = rest.trim_start_matches(['/', '\\']);
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let is_cut = letters.next().is_some() && authority.len() == rest.len();
        // No host has a space in it, so this is a text that only starts with a link.
        let may_have_user = authority.contains('@') || (is_cut && value.contains('@'));
        if !is_link && authority.contains(' ') && !may_have_user {
            return;
        }
        self.add_authority(authority, is_cut || !value.contains(authority));
    }

    /// Finds links and mail addresses in running text, and returns how many.
    fn add_all_in_text(&mut self, text: &str) -> usize {
        let (mut count, mut done) = (0, 0);
        for at in memchr::memchr3_iter(b':', b'@', b'/', text.as_bytes()) {
            if at < done {
                continue;
            }
            let (before, after) = (&text[done..at], &text[at + 1..]);
            let link = match text.as_bytes()[at] {
                b'@' => {
                    count += usize::from(self.add_address(&text[..at], after));
                    continue;
                }
                b':' => {
                    let scheme = last_word(before, |c| c.is_ascii_alphanumeric());
                    let has_slashes = after.starts_with("//") && !scheme.is_empty();
                    (is_web_scheme(scheme) || has_slashes && !scheme.eq_ignore_ascii_case("file"))
                        .then_some(after)
                }
                // As in `![](//host/picture)`
                _ => after.strip_prefix('/').filter(|host| {
                    before.ends_with(['(', '"', '\'', '=']) && first_word(host, is_host_letter).contains('.')
                }),
            };
            if let Some(link) = link.map(|link| link.trim_start_matches(['/', '\\'])) {
                let (length, is_added) = self.add_link_in_text(link);
                (count, done) = (count + usize::from(is_added), text.len() - link.len() + length);
            }
        }
        // Mail readers and chats make links of these.
        let starts = memchr::memchr_iter(b'.', text.as_bytes()).filter_map(|dot| dot.checked_sub(3));
        for at in starts.filter(|&at| text.as_bytes()[at..at + 3].eq_ignore_ascii_case(b"www")) {
            if !text[..at].ends_with(|c: char| is_host_letter(c) || "/\\@".contains(c)) {
                count += usize::from(self.add_link_in_text(&text[at..]).1);
            }
        }
        count
    }

    /// `text` starts with a link's authority. Returns the authority's length, and whether it names a host.
    fn add_link_in_text(&mut self, text: &str) -> (usize, bool) {
        let word = first_word(text, |c| !c.is_whitespace() && !"/?#".contains(c));
        let brackets = if word.starts_with('[') { word.find(']').map_or(0, |at| at + 1) } else { 0 };
        let length =
            brackets + first_word(&word[brackets..], |c| !"<>()[]{}\"'`,;|*，。、）」".contains(c)).len();
        let (authority, beyond) = word.split_at(length);
        // A reader that does not stop at the punctuation could find another host behind it.
        let may_continue = beyond.contains('@')
            || !beyond.contains(['<', '>', '[', ']', '|'])
                && beyond.trim_end_matches(|c: char| !c.is_alphanumeric()).contains(['.', '。']);
        let authority = if may_continue { word } else { authority.trim_end_matches(['.', ':', '!']) };
        self.add_authority(authority, may_continue || word.len() >= LONGEST);
        (authority.len(), !authority.is_empty())
    }

    fn add_authority(&mut self, authority: &str, is_in_doubt: bool) {
        match host_of(authority).filter(|_| !is_in_doubt) {
            _ if authority.is_empty() && !is_in_doubt => {}
            Some(host) => self.add(&host, false),
            None => self.add(authority, true),
        }
    }

    /// Returns whether the `@` between `before` and `after` is that of a mail address.
    fn add_address(&mut self, before: &str, after: &str) -> bool {
        let local = last_word(before, |c| c.is_alphanumeric() || "._%+-!=&$#~^".contains(c));
        let domain = first_word(after, |c| is_host_letter(c) || "[]".contains(c) && after.starts_with('['))
            .trim_end_matches('.');
        // As in `"a b"@host`, and unlike `say("@ann.lee")`, where the quote opens.
        let quoted = before.strip_suffix(['"', '\'', ')']).and_then(|inside| inside.chars().next_back());
        let is_quoted = quoted.is_some_and(|last| !last.is_whitespace() && !"(=:,[{".contains(last));
        // A version, as in `package@1.2.3`, is no domain.
        let is_domain = domain.rsplit_once('.').is_some_and(|(_, top)| top.starts_with(char::is_alphabetic))
            || domain.starts_with('[') && domain.len() > 7;
        let is_address = is_domain && (is_quoted || !local.is_empty());
        if is_address {
            // Old mail servers pass `user%other@host` and `other!user@host` on.
            let is_in_doubt =
                is_quoted || local.contains(['%', '!']) || !local.is_ascii() || host_of(domain).is_none();
            self.add(&format!("{local}@{domain}"), is_in_doubt);
        }
        is_address
    }
}

/// The host of `user@host:port`, if every parser finds the same.
fn host_of(authority: &str) -> Option<String> {
    let (user, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (host, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, ""));
    let is_plain_user = user.chars().all(|c| c.is_ascii_alphanumeric() || "-._~%:+=!$&*".contains(c));
    if !is_plain_user || !port.chars().all(|c| c.is_ascii_digit()) {
        return None;
    }
    if let Some(address) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        let address: Ipv6Addr = address.parse().ok()?;
        return Some(address.to_ipv4_mapped().map_or(format!("[{address}]"), |address| address.to_string()));
    }
    let host = host.strip_suffix('.').unwrap_or(host);
    // Browsers read `0x7f.1` and `2130706433` as addresses.
    let top = host.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_number = top.starts_with("0x") || top.chars().all(|c| c.is_ascii_digit());
    let is_name = host.is_ascii() && host.chars().all(is_host_letter) && !host.split('.').any(str::is_empty);
    (is_name && (!is_number || host.parse::<Ipv4Addr>().is_ok())).then(|| host.to_owned())
}

fn is_web_scheme(scheme: &str) -> bool {
    WEB_SCHEMES.iter().any(|known| known.eq_ignore_ascii_case(scheme))
}

fn is_scheme_letter(character: char) -> bool {
    character.is_ascii_alphanumeric() || "+-.".contains(character)
}

/// Browsers map many characters beyond ASCII to letters and dots, or drop them.
fn is_host_letter(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || "-._".contains(character)
        || !character.is_ascii() && !character.is_whitespace()
}

/// No longer than [`LONGEST`], so that the time to read a text grows with its length alone.
fn first_word(text: &str, belongs: impl Fn(char) -> bool) -> &str {
    let text = &text[..text.ceil_char_boundary(LONGEST.min(text.len()))];
    &text[..text.find(|c| !belongs(c)).unwrap_or(text.len())]
}

fn last_word(text: &str, belongs: impl Fn(char) -> bool) -> &str {
    let text = &text[text.floor_char_boundary(text.len().saturating_sub(LONGEST))..];
    &text[text.trim_end_matches(belongs).len()..]
}
