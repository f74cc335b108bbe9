//! One HTTP request to the server's origin, which is the only place that its headers, cookies and token go.

use std::io::Cursor;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ureq::SendBody;
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use ureq::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, request};

use super::agents::{Lease, Purpose};
use super::cookies::Cookies;
use crate::common::http::{self, HttpError, Response, Url, explain, header_map};
use crate::home::{Home, expose};
use crate::oauth::{Account, Challenge, OAuthError};
use crate::wire::mirror::Headers;

/// How long a [`Purpose::Short`] exchange waits for each read or write.
const SHORT_PATIENCE: Duration = Duration::from_secs(20);

pub struct Outgoing<'a> {
    pub method: Method,
    pub url: &'a Url,
    pub headers: Headers,
    /// JSON, or nothing.
    pub body: &'a [u8],
}

/// Why a request has no usable response. Each text completes "the upstream …".
pub enum Fault {
    /// Nothing was sent, and nothing else is likely to get through.
    Unusable(String),
    /// The request was not carried out.
    Refused(String),
    /// The request may have been carried out.
    Broken(String),
}

impl Fault {
    pub fn into_cause(self) -> String {
        let (Fault::Unusable(cause) | Fault::Refused(cause) | Fault::Broken(cause)) = self;
        cause
    }
}

impl From<HttpError> for Fault {
    fn from(error: HttpError) -> Fault {
        Fault::Refused(format!("cannot be sent this request: {error}"))
    }
}

impl From<OAuthError> for Fault {
    fn from(error: OAuthError) -> Fault {
        Fault::Refused(format!("cannot be given a token: {error}"))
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
    pub fn exchange(&self, lease: &Lease, request: &Outgoing<'_>) -> Result<Response, Fault> {
        let Some(account) = &self.account else { return self.follow(lease, request, None) };
        let (mut token, mut may_retry) = (account.token()?, true);
        loop {
            let response = self.follow(lease, request, token.as_deref())?;
            let Some(challenge) = Challenge::of(&response) else { return Ok(response) };
            if std::mem::take(&mut may_retry)
                && let Some(other) = account.replace(token.as_deref(), &challenge)?
            {
                token = Some(other);
                continue;
            }
            // A server may want a token, or a wider one, for some of its tools alone.
            let has_lapsed = !challenge.lacks_scope && self.has_sent_token.load(Ordering::Relaxed);
            let cause = account.advise(&challenge);
            return Err(if has_lapsed { Fault::Unusable(cause) } else { Fault::Refused(cause) });
        }
    }

    fn follow(&self, lease: &Lease, request: &Outgoing<'_>, token: Option<&str>) -> Result<Response, Fault> {
        let admit = |moved, status: StatusCode| match self.url.keep_origin(moved) {
            Err(moved) => Err(Fault::Refused(format!("redirects to {moved}"))),
            Ok(url) if request.method == Method::GET || matches!(status.as_u16(), 307 | 308) => Ok(url),
            Ok(_) => Err(Fault::Broken(format!("answered HTTP {status}, which a POST cannot follow"))),
        };
        http::follow(request.url, |url| self.send(lease, request, url, token), admit)
    }

    fn send(
        &self,
        lease: &Lease,
        request: &Outgoing<'_>,
        url: &Url,
        token: Option<&str>,
    ) -> Result<Response, Fault> {
        let (mut head, ()) = Request::new(()).into_parts();
        (head.method, head.uri, head.headers) =
            (request.method.clone(), url.uri().clone(), self.headers.clone());
        if let Some(token) = token {
            let unfit = |_| Fault::Unusable("was given a token that no header can carry".to_owned());
            head.headers.insert(AUTHORIZATION, format!("Bearer {token}").try_into().map_err(unfit)?);
            self.has_sent_token.store(true, Ordering::Relaxed);
        }
        head.headers.extend(header_map(&request.headers)?);
        self.cookies.add_to(&mut head.headers);
        let mut unsent = Cursor::new(request.body);
        let sent = if request.body.is_empty() {
            run(lease, head, SendBody::none())
        } else {
            head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            head.headers.insert(CONTENT_LENGTH, request.body.len().into());
            run(lease, head, SendBody::from_reader(&mut unsent))
        };
        // The kind of error does not tell whether the request left; whether its body was taken does.
        let response = sent.map_err(|error| match unsent.position() {
            0 => Fault::Unusable(format!("cannot be reached at {url}: {}", explain(&error))),
            _ => Fault::Broken(format!("broke the connection: {}", explain(&error))),
        })?;
        self.cookies.take_from(response.headers());
        http::uncompressed(response).map_err(|error| Fault::Broken(format!("cannot be understood: {error}")))
    }
}

fn run(lease: &Lease, head: request::Parts, body: SendBody<'_>) -> Result<Response, ureq::Error> {
    let patience = (lease.purpose == Purpose::Short).then_some(SHORT_PATIENCE);
    let config = lease.agent.configure_request(Request::from_parts(head, body));
    lease.agent.run(config.timeout_per_read(patience).timeout_per_write(patience).build())
}
