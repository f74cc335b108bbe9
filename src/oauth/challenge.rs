//! What a server asks for when it turns a request away: the `Bearer` part of `WWW-Authenticate`.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use ureq::http::Response;
use ureq::http::header::WWW_AUTHENTICATE;

use crate::home::regex;

/// More than any real sign-in asks for. It keeps a server from growing the stored list without end.
const MOST_SCOPES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    pub(super) resource_metadata: Option<String>,
    pub(super) scopes: Vec<String>,
    /// The token is valid, but has too few scopes.
    #[serde(skip)]
    pub lacks_scope: bool,
}

impl Challenge {
    /// `None` unless another token might get the request through.
    pub fn of<Body>(response: &Response<Body>) -> Option<Challenge> {
        let read = || {
            let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
            Challenge::parse(&values.filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(", "))
        };
        match response.status().as_u16() {
            401 => Some(Challenge { lacks_scope: false, ..read() }),
            403 => Some(read()).filter(|challenge| challenge.lacks_scope),
            _ => None,
        }
    }

    fn parse(header: &str) -> Challenge {
        // A scheme, or a parameter with a quoted or a bare value (RFC 9110, section 11.6.1).
        static PART: LazyLock<Regex> =
            LazyLock::new(|| regex(r#"([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?"#));
        let (mut challenge, mut is_bearer) = (Challenge::default(), false);
        for part in PART.captures_iter(header) {
            let name = part[1].to_ascii_lowercase();
            // No value that we read may hold a backslash or a quote of its own.
            match (name.as_str(), part.get(2).or(part.get(3)).map(|value| value.as_str().replace('\\', ""))) {
                (scheme, None) => is_bearer = scheme == "bearer",
                _ if !is_bearer => {}
                ("resource_metadata", url) => challenge.resource_metadata = url,
                ("scope", Some(scopes)) => {
                    challenge.scopes =
                        scopes.split_whitespace().take(MOST_SCOPES).map(str::to_owned).collect();
                }
                ("error", Some(error)) => challenge.lacks_scope = error == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }

    /// All that this and a `later` one ask for.
    pub(super) fn joined(&self, later: &Challenge) -> Challenge {
        let mut scopes = super::union(&self.scopes, &later.scopes);
        scopes.truncate(MOST_SCOPES);
        let resource_metadata = later.resource_metadata.clone().or_else(|| self.resource_metadata.clone());
        Challenge { resource_metadata, scopes, lacks_scope: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_parameters_count() {
        let challenge = Challenge::parse(
            r#"Negotiate YQ==, Basic scope="no", bearer error_description="a \"scope=x\", b", Scope = "a b",
               error=insufficient_scope, resource_metadata=https://a.example/m?x=1, DPoP scope="other""#,
        );
        assert_eq!(challenge.scopes, ["a", "b"]);
        assert_eq!(challenge.resource_metadata.as_deref(), Some("https://a.example/m?x=1"));
        assert!(challenge.lacks_scope);
    }
}
