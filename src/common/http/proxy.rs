//! Chooses a proxy as curl does. ureq would take any variable for any scheme, and go round a proxy that it cannot use.

use ureq::{Proxy, ProxyProtocol};

use super::{HttpError, Url, variable};
use crate::common::no_proxy;

pub fn for_url(url: &Url) -> Result<Option<Proxy>, HttpError> {
    let exceptions = variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default();
    if url.is_loopback() || no_proxy::exempts(&exceptions, url.uri().host().unwrap_or_default(), url.port()) {
        return Ok(None);
    }
    let own = if url.is_https() { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let chosen =
        own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(|name| Some((name, variable(name)?)));
    let Some((variable, value)) = chosen else { return Ok(None) };
    let is_http = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    Proxy::new(&value).ok().filter(is_http).map(Some).ok_or(HttpError::Proxy { variable })
}
