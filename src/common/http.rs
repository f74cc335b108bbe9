//! The HTTP client, with the defaults that a gateway needs.

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use ureq::config::Config;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Response, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Proxy, ProxyProtocol};

pub const MOST_REDIRECTS: usize = 5;
const LARGEST_DOCUMENT: u64 = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Node and uvicorn close an idle connection after 5 s. A request that crossed their close could not be sent
/// again, since nothing would show that it had not arrived.
const IDLE_LIFE: Duration = Duration::from_secs(4);

/// An agent with the settings of [`config`].
pub fn agent(url: &str) -> Result<ureq::Agent, String> {
    Ok(config(&Url::parse(url)?)?.into())
}

/// Settings for the origin of `url`. No redirect is followed, since one would carry our headers elsewhere, and
/// the body of a 4xx is kept.
pub fn config(url: &Url) -> Result<Config, String> {
    let proxy = proxy_for(url)?;
    let has_tls =
        url.is_https() || proxy.as_ref().is_some_and(|proxy| proxy.protocol() == ProxyProtocol::Https);
    let config = Config::builder()
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("toolfunnel/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .max_idle_age(IDLE_LIFE)
        .proxy(proxy);
    let config = match variable("SSL_CERT_FILE").filter(|_| has_tls) {
        Some(path) => config.tls_config(TlsConfig::builder().root_certs(roots_in(&path)?).build()),
        None => config,
    };
    Ok(config.build())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// As curl chooses. ureq would take any of the variables for any scheme, and go round a proxy that it cannot use.
fn proxy_for(url: &Url) -> Result<Option<Proxy>, String> {
    if url.is_loopback() || Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(&url.0)) {
        return Ok(None);
    }
    let own = if url.is_https() { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let chosen =
        own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(|name| Some((name, variable(name)?)));
    let usable = |(name, value): (&str, String)| {
        let is_http = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        Proxy::new(&value).ok().filter(is_http).ok_or(format!("{name} does not name an http or https proxy"))
    };
    chosen.map(usable).transpose()
}

fn roots_in(path: &str) -> Result<RootCerts, String> {
    let fault = |cause: &dyn fmt::Display| format!("SSL_CERT_FILE ({path}) cannot be used: {cause}");
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&std::fs::read(path).map_err(|error| fault(&error))?) {
        if let PemItem::Certificate(certificate) = item.map_err(|error| fault(&error))? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(fault(&"it holds no PEM certificate"));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}

/// The error leaves the value out, since it may be a key.
pub fn header_map(pairs: &[(String, String)]) -> Result<HeaderMap, String> {
    let parse = |(name, value): &(String, String)| {
        let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        pair.ok_or_else(|| format!("the header {name:?} has a character that HTTP does not allow"))
    };
    pairs.iter().map(parse).collect()
}

/// Where `response` redirects to, if it does.
pub fn location<Body>(response: &Response<Body>) -> Option<&str> {
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    response.headers().get("location").filter(|_| is_redirect)?.to_str().ok()
}

/// Reads a small JSON body. `None` if it holds something other than a `T`.
pub fn read_document<T: DeserializeOwned>(body: &mut ureq::Body) -> Result<Option<T>, String> {
    let text =
        body.with_config().limit(LARGEST_DOCUMENT).lossy_utf8(true).read_to_string().map_err(explain)?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
}

/// Where the metadata of an OAuth issuer may be, in the order to try.
pub fn metadata_places(issuer: &Url) -> Vec<String> {
    let (origin, path) = (issuer.origin(), issuer.uri().path().trim_end_matches('/'));
    let mut places = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    places.dedup();
    places
}

/// The first value of `name` in a query or a form body.
pub fn form_value(form: &str, name: &str) -> Option<String> {
    let value = form.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    Some(percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
}

/// Why a request failed, in an operator's words.
pub fn explain(error: ureq::Error) -> String {
    let cause = error.into_io().to_string();
    if cause.contains("UnknownIssuer") {
        return "its certificate is from an unknown authority (SSL_CERT_FILE can name one)".to_owned();
    }
    cause
}

/// Whether `host`, a name or an address without a port, is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// An absolute `http` or `https` URL. It displays as its origin, since any other part may hold a key.
#[derive(Clone, PartialEq, Eq)]
pub struct Url(Uri);

impl Url {
    pub fn parse(text: &str) -> Result<Url, String> {
        let uri: Uri = text.trim().parse().map_err(|error| format!("the URL is not valid: {error}"))?;
        let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err("the URL must start with http:// or https://".to_owned());
        };
        // A port that is no number would be taken for the default one.
        if authority.host().is_empty()
            || !(uri.port().is_some() || authority.as_str().ends_with(authority.host()))
        {
            return Err("the URL has no valid host and port".to_owned());
        }
        Ok(Url(uri))
    }

    pub fn uri(&self) -> &Uri {
        &self.0
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    pub fn is_loopback(&self) -> bool {
        self.0.host().is_some_and(is_loopback)
    }

    /// The scheme, host and port, in the one spelling that can be compared.
    pub fn origin(&self) -> String {
        let (scheme, usual_port) = if self.is_https() { ("https", 443) } else { ("http", 80) };
        let host = self.0.host().unwrap_or_default().to_ascii_lowercase();
        match self.0.port_u16().filter(|port| *port != usual_port) {
            Some(port) => format!("{scheme}://{host}:{port}"),
            None => format!("{scheme}://{host}"),
        }
    }

    /// Where `reference` leads from here (RFC 3986, section 5.2).
    pub fn join(&self, reference: &str) -> Result<Url, String> {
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
