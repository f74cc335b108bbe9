//! The HTTP client, with the defaults that a gateway needs.

mod tls;
mod url;

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use ureq::config::Config;
use ureq::http::uri::InvalidUri;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use ureq::{AsSendBody, Proxy, ProxyProtocol};

pub use self::url::Url;
use super::{TlsFiles, proxy_variables};
use crate::wire::Object;

const MOST_REDIRECTS: usize = 5;
const LARGEST_DOCUMENT: u64 = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Node and uvicorn close an idle connection after 5 s. A request that crossed their close could not be sent
/// again, since nothing would show that it had not arrived.
const IDLE_LIFE: Duration = Duration::from_secs(4);

pub type Response = ureq::http::Response<ureq::Body>;

/// No variant holds a header's value or more of a URL than its origin, since either may be a key.
#[derive(Debug)]
pub enum HttpError {
    UrlSyntax(InvalidUri),
    UrlScheme,
    UrlAuthority,
    OtherOrigin(String),
    Proxy { variable: &'static str },
    Certificates { setting: &'static str, path: String, cause: String },
    Header { name: String },
    Failed { url: Box<Url>, error: ureq::Error },
    Compressed { encoding: String },
    TooManyRedirects,
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HttpError::UrlSyntax(error) => write!(f, "the URL is not valid: {error}"),
            HttpError::UrlScheme => f.write_str("the URL must start with http:// or https://"),
            HttpError::UrlAuthority => f.write_str("the URL has no valid host and port"),
            HttpError::OtherOrigin(to) => write!(f, "another origin, {to}, where its headers must not go"),
            HttpError::Proxy { variable } => write!(f, "{variable} does not name an http or https proxy"),
            HttpError::Certificates { setting, path, cause } => {
                write!(f, "{setting} ({path}) cannot be used: {cause}")
            }
            HttpError::Header { name } => {
                write!(f, "the header {name:?} has a character that HTTP does not allow")
            }
            HttpError::Failed { url, error } => write!(f, "{url} cannot be reached: {}", explain(error)),
            HttpError::Compressed { encoding } => {
                write!(f, "the answer is compressed ({encoding:.40}), though we asked for no compression")
            }
            HttpError::TooManyRedirects => write!(f, "it redirects more than {MOST_REDIRECTS} times"),
        }
    }
}

impl std::error::Error for HttpError {}

/// Why a request failed, in an operator's words.
pub fn explain(error: &ureq::Error) -> String {
    let cause = error.to_string();
    if cause.contains("UnknownIssuer") {
        return "its certificate is from an unknown authority (SSL_CERT_FILE, NODE_EXTRA_CA_CERTS or an upstream's tls.caFile can name one)".to_owned();
    }
    cause.trim_start_matches("io: ").to_owned()
}

/// Settings for the origin of `url`. No redirect is followed, since one would carry our headers elsewhere, and
/// the body of a 4xx is kept.
pub fn config(url: &Url, files: &TlsFiles) -> Result<Config, HttpError> {
    let proxy = proxy_for(url)?;
    let has_tls =
        url.is_https() || proxy.as_ref().is_some_and(|proxy| proxy.protocol() == ProxyProtocol::Https);
    let config = Config::builder()
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("toolfunnel/", env!("CARGO_PKG_VERSION")))
        .accept_encoding("identity")
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .max_idle_age(IDLE_LIFE)
        .proxy(proxy);
    Ok(if has_tls { config.tls_config(tls::config(files)?) } else { config }.build())
}

/// ureq's own choice would take any variable for any scheme, and would skip a proxy that it cannot use.
fn proxy_for(url: &Url) -> Result<Option<Proxy>, HttpError> {
    let host = url.uri().host().unwrap_or_default();
    let chosen = proxy_variables::choose(|name| std::env::var(name).ok(), url.is_https(), host, url.port());
    let Some((variable, value)) = chosen.filter(|_| !url.is_loopback()) else { return Ok(None) };
    let is_http = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    Proxy::new(&value).ok().filter(is_http).map(Some).ok_or(HttpError::Proxy { variable })
}

pub fn request<Body>(method: Method, url: &Url, headers: HeaderMap, body: Body) -> Request<Body> {
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
        (method, url.uri().clone(), headers);
    request
}

/// Sends one request on a connection of its own. `timeout` covers the response's body too.
pub fn send(
    method: Method,
    url: &Url,
    headers: &[(&str, &str)],
    body: impl AsSendBody,
    timeout: Duration,
    files: &TlsFiles,
) -> Result<Response, HttpError> {
    let agent = ureq::Agent::from(config(url, files)?);
    let request = request(method, url, header_map(headers)?, body);
    let request = agent.configure_request(request).timeout_global(Some(timeout)).build();
    uncompressed(agent.run(request).map_err(|error| HttpError::Failed { url: Box::new(url.clone()), error })?)
}

/// Fails for a response whose body we would read, and could not.
pub fn uncompressed(response: Response) -> Result<Response, HttpError> {
    let encoding =
        header(&response, "content-encoding").filter(|_| matches!(response.status().as_u16(), 200 | 201));
    match encoding.filter(|encoding| !encoding.is_empty() && !encoding.eq_ignore_ascii_case("identity")) {
        Some(encoding) => Err(HttpError::Compressed { encoding: encoding.to_owned() }),
        None => Ok(response),
    }
}

/// Calls `send` for `url`, and again for each redirect that `admit` takes.
pub fn follow<E: From<HttpError>>(
    url: &Url,
    send: impl Fn(&Url) -> Result<Response, E>,
    admit: impl Fn(Url, StatusCode) -> Result<Url, E>,
) -> Result<Response, E> {
    let mut url = url.clone();
    for _ in 0..=MOST_REDIRECTS {
        let response = send(&url)?;
        let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
        let Some(location) = header(&response, "location").filter(|_| is_redirect) else {
            return Ok(response);
        };
        url = admit(url.join(location)?, response.status())?;
    }
    Err(HttpError::TooManyRedirects.into())
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn header_map(pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<HeaderMap, HttpError> {
    let parse = |name: &str, value: &str| {
        let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        pair.ok_or_else(|| HttpError::Header { name: name.to_owned() })
    };
    // A header copied from a browser or another client may ask for compression.
    let kept = pairs.iter().filter(|(name, _)| !name.as_ref().eq_ignore_ascii_case("accept-encoding"));
    kept.map(|(name, value)| parse(name.as_ref(), value.as_ref())).collect()
}

/// Reads the small body of a response from `url`. `None` if it is not a JSON object.
pub fn read_object(mut response: Response, url: &Url) -> Result<Option<Object>, HttpError> {
    let text = response.body_mut().with_config().limit(LARGEST_DOCUMENT).lossy_utf8(true).read_to_string();
    let text = text.map_err(|error| HttpError::Failed { url: Box::new(url.clone()), error })?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
}

/// Where the metadata of an OAuth issuer may be, in the order to try.
pub fn metadata_places(issuer: &Url) -> Vec<String> {
    let (origin, path) = (issuer.origin(), issuer.path());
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
