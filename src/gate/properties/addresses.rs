//! Properties of the reading of links and mail addresses.

use crate::fuzz::two_texts;
use crate::gate::destinations::Destinations;
use crate::wire::Object;

fn destinations(key: &'static str, value: &str) -> Destinations {
    Destinations::of(&Object::new().with(key, value).into())
}

pub fn no_text_around_a_link_or_an_address_hides_it(input: &[u8]) {
    let Some((before, after)) = two_texts(input) else { return };
    for (written, name) in [("https://Evil.test/a", "evil.test"), ("Eve@evil.test", "eve@evil.test")] {
        for key in ["body", "to", "url", "other"] {
            assert!(destinations(key, &format!("{before} {written} {after}")).0.contains_key(name));
        }
    }
}

/// Parsers differ in whether a backslash ends the host, in which `@` ends the user, and in what they drop first.
pub fn parsers_agree_on_a_host_that_is_not_in_doubt(input: &[u8]) {
    let Ok(rest) = str::from_utf8(input) else { return };
    let found = destinations("url", &format!("https://{rest}")).0;
    if found.values().any(|is_in_doubt| *is_in_doubt) {
        return;
    }
    let rest = rest.trim_end_matches(|c| c <= ' ');
    for rest in [rest.to_owned(), rest.replace(['\t', '\n', '\r'], ""), rest.replace('\\', "/")] {
        let authority = rest.split(['/', '?', '#']).next().unwrap();
        for place in [authority.split_once('@'), authority.rsplit_once('@')] {
            let host = place.map_or(authority, |(_, place)| place).split(':').next().unwrap().to_lowercase();
            let host = host.strip_suffix('.').unwrap_or(&host);
            // No resolver takes the others.
            let is_name =
                !host.is_empty() && !host.starts_with(['[', '\\']) && !host.contains(char::is_control);
            assert!(!is_name || found.contains_key(host), "{host} {found:?}");
        }
    }
}
