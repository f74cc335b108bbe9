//! One HTTP request to the server's origin, which is the only place that its headers, cookies and token go.

use std::io::Cursor;
use std::sync::atomic::{AtomicBool, Ordering};

use ureq::SendBody;
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use ureq::http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::agents::Lease;
use super::cookies::Cookies;
use crate::common::http::{self, HttpError, Response, Url, explain, header_map};
use crate::home::{Home, expose};
use crate::oauth::{Account, Challenge, OAuthError};
use crate::upstream::error::RequestError::{self, Broken, Failed, Unusable};

pub type Exchanged = Result<Response, RequestError>;

pub struct Outgoing<'a> {
    pub lease: &'a Lease,
    pub method: Method,
    pub headers: Vec<(&'a str, &'a str)>,
    /// JSON, or nothing.
    pub body: &'a [u8],
}

impl From<HttpError> for RequestError {
    fn from(error: HttpError) -> RequestError {
        Failed(format!("cannot be sent this request: {error}"))
    }
}

impl From<OAuthError> for RequestError {
    fn from(error: OAuthError) -> RequestError {
        Failed(format!("cannot be given a token: {error}"))
    }
}

pub struct Origin {
    pub url: Url,
    headers: HeaderMap,
    cookies: Cookies,
    /// `None` if the entry has credentials of its own.
    account: Option<Account>,
    has_sent_token: AtomicBool,
}

impl Origin {
    pub fn new(home: &Home, remote: &expose::Remote) -> Result<Origin, HttpError> {
        Ok(Origin {
            url: Url::parse(&remote.url)?,
            headers: header_map(&remote.headers)?,
            cookies: Cookies::default(),
            account: Some(Account::new(home, remote)?).filter(|account| !account.has_own_credentials()),
            has_sent_token: AtomicBool::new(false),
        })
    }

    /// Sends `request`, and again only if the server wants it elsewhere or with another token.
    pub fn exchange(&self, url: &Url, request: &Outgoing<'_>) -> Exchanged {
        let Some(account) = &self.account else { return self.follow(url, request, None) };
        let (mut token, mut may_retry) = (account.token()?, true);
        loop {
            let response = self.follow(url, request, token.as_deref())?;
            let Some(challenge) = Challenge::of(&response) else { return Ok(response) };
            if may_retry && let Some(other) = account.replace(token.as_deref(), &challenge)? {
                (token, may_retry) = (Some(other), false);
                continue;
            }
            // A server may want a token, or a wider one, for some of its tools alone.
            let has_lapsed = !challenge.lacks_scope && self.has_sent_token.load(Ordering::Relaxed);
            let cause = account.advise(&challenge);
            return Err(if has_lapsed { Unusable(cause) } else { Failed(cause) });
        }
    }

    fn follow(&self, url: &Url, request: &Outgoing<'_>, token: Option<&str>) -> Exchanged {
        let admit = |moved, status: StatusCode| match self.url.keep_origin(moved) {
            Err(moved) => Err(Failed(format!("redirects to {moved}"))),
            Ok(url) if request.method == Method::GET || matches!(status.as_u16(), 307 | 308) => Ok(url),
            Ok(_) => Err(Broken(format!("answered HTTP {status}, which a POST cannot follow"))),
        };
        http::follow(url, |url| self.send(url, request, token), admit)
    }

    fn send(&self, url: &Url, request: &Outgoing<'_>, token: Option<&str>) -> Exchanged {
        let (mut headers, mut unsent) = (self.headers.clone(), Cursor::new(request.body));
        if let Some(token) = token {
            let unfit = |_| Unusable("was given a token that no header can carry".to_owned());
            headers.insert(AUTHORIZATION, format!("Bearer {token}").try_into().map_err(unfit)?);
            self.has_sent_token.store(true, Ordering::Relaxed);
        }
        headers.extend(header_map(&request.headers)?);
        self.cookies.add_to(&mut headers);
        let (lease, method) = (request.lease, request.method.clone());
        let sent = if request.body.is_empty() {
            lease.run(http::request(method, url, headers, SendBody::none()))
        } else {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            headers.insert(CONTENT_LENGTH, request.body.len().into());
            lease.run(http::request(method, url, headers, SendBody::from_reader(&mut unsent)))
        };
        // The kind of error does not tell whether the request left. Whether its body was read does.
        let response = sent.map_err(|error| match unsent.position() {
            0 => Unusable(format!("cannot be reached at {url}: {}", explain(&error))),
            _ => Broken(format!("broke the connection: {}", explain(&error))),
        })?;
        self.cookies.take_from(response.headers());
        http::uncompressed(response).map_err(|error| Broken(format!("cannot be understood: {error}")))
    }
}
