//! The HTTP client, with the defaults that a gateway needs.

/// An agent that follows no redirect, since one would carry our headers elsewhere, and keeps the body of a 4xx.
pub fn agent(url: &str) -> Result<ureq::Agent, String> {
    let uri: ureq::http::Uri = url.parse().map_err(|error| format!("the URL is not valid: {error}"))?;
    let config = ureq::Agent::config_builder().max_redirects(0).http_status_as_error(false);
    let is_local = uri.host().is_some_and(is_loopback);
    Ok(if is_local { config.proxy(None) } else { config }.build().into())
}

/// Whether `host`, a name or an address without a port, is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
