//! URLs that are safe to show and to compare.

use std::fmt;
use std::net::IpAddr;

use ureq::http::Uri;

use super::HttpError;

/// An absolute `http` or `https` URL. It displays as its origin, since any other part may hold a key.
#[derive(Clone, PartialEq, Eq)]
pub struct Url(Uri);

impl Url {
    pub fn parse(text: &str) -> Result<Url, HttpError> {
        let uri: Uri = text.trim().parse().map_err(HttpError::UrlSyntax)?;
        let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(HttpError::UrlScheme);
        };
        // A port that is no number would be taken for the default one.
        let has_bad_port = uri.port().is_none() && !authority.as_str().ends_with(authority.host());
        if authority.host().is_empty() || has_bad_port {
            return Err(HttpError::UrlAuthority);
        }
        Ok(Url(uri))
    }

    pub fn uri(&self) -> &Uri {
        &self.0
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    pub fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(if self.is_https() { 443 } else { 80 })
    }

    /// Without a slash at its end.
    pub fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The host, if it is written as an address.
    pub fn address(&self) -> Option<IpAddr> {
        self.0.host()?.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
    }

    pub fn is_loopback(&self) -> bool {
        self.0.host().is_some_and(|host| host.eq_ignore_ascii_case("localhost"))
            || self.address().is_some_and(|address| address.is_loopback())
    }

    /// Whether a user name or password comes before the host.
    pub fn has_credentials(&self) -> bool {
        self.0.authority().is_some_and(|authority| authority.as_str().contains('@'))
    }

    /// The scheme, host and port, in the one spelling that can be compared.
    pub fn origin(&self) -> String {
        let (scheme, usual_port) = if self.is_https() { ("https", 443) } else { ("http", 80) };
        let host = self.0.host().unwrap_or_default().to_ascii_lowercase();
        let port = self.port();
        if port == usual_port { format!("{scheme}://{host}") } else { format!("{scheme}://{host}:{port}") }
    }

    /// `other`, if it has this origin. Only there may the headers for this URL go.
    pub fn keep_origin(&self, other: Url) -> Result<Url, HttpError> {
        if other.origin() == self.origin() { Ok(other) } else { Err(HttpError::OtherOrigin(other.origin())) }
    }

    /// Where `reference` leads from here (RFC 3986, section 5.2).
    pub fn join(&self, reference: &str) -> Result<Url, HttpError> {
        let (path, rest) = reference.split_at(reference.find(['?', '#']).unwrap_or(reference.len()));
        let scheme = self.0.scheme_str().unwrap_or_default();
        if path.starts_with("//") {
            return Url::parse(&format!("{scheme}:{reference}"));
        } else if path.split('/').next().is_some_and(|first| first.contains(':')) {
            return Url::parse(reference);
        }
        let mut segments: Vec<&str> = self.0.path().split('/').skip(1).collect();
        if !path.is_empty() {
            segments.truncate(if path.starts_with('/') { 0 } else { segments.len() - 1 });
            for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
                match segment {
                    "." => {}
                    ".." => drop(segments.pop()),
                    name => segments.push(name),
                }
            }
        }
        let authority = self.0.authority().map_or("", |authority| authority.as_str());
        Url::parse(&format!("{scheme}://{authority}/{}{rest}", segments.join("/")))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_resolve_as_in_a_browser() {
        let base = Url::parse("https://a.example/b/c?key=1").unwrap();
        for (reference, resolved) in [
            ("d?at=http://x/y", "https://a.example/b/d?at=http://x/y"),
            ("/d/", "https://a.example/d/"),
            ("../../d", "https://a.example/d"),
            ("?id=2", "https://a.example/b/c?id=2"),
            ("//other.example/d", "https://other.example/d"),
            ("http://a.example/d", "http://a.example/d"),
        ] {
            assert_eq!(base.join(reference).unwrap().uri().to_string(), resolved);
        }
    }

    #[test]
    fn a_url_shows_only_its_origin() {
        assert_eq!(Url::parse("HTTPS://me:pw@A.example:443/k?k=1").unwrap().to_string(), "https://a.example");
        assert_eq!(Url::parse("http://[::1]:8080").unwrap().to_string(), "http://[::1]:8080");
        for bad in ["a.example/mcp", "ftp://a.example", "http://a.example:99999/", "http://a b/"] {
            assert!(Url::parse(bad).is_err(), "{bad}");
        }
    }
}
