//! Chooses a proxy as curl does. ureq would take any variable for any scheme, and go round a proxy that it cannot use.

use std::net::IpAddr;

use ureq::{Proxy, ProxyProtocol};

use super::{HttpError, Url, variable};

pub fn for_url(url: &Url) -> Result<Option<Proxy>, HttpError> {
    let exceptions = variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default();
    if url.is_loopback() || exceptions.split([',', ' ', '\t']).any(|entry| covers(entry, url)) {
        return Ok(None);
    }
    let own = if url.is_https() { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let chosen =
        own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(|name| Some((name, variable(name)?)));
    let Some((variable, value)) = chosen else { return Ok(None) };
    let is_http = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    Proxy::new(&value).ok().filter(is_http).map(Some).ok_or(HttpError::Proxy { variable })
}

/// Whether an entry of `NO_PROXY` covers `url`: `*`, a domain, an address or a range, perhaps with a port.
fn covers(entry: &str, url: &Url) -> bool {
    let is_bare_ipv6 = entry.matches(':').count() > 1 && !entry.contains("]:");
    let entry = match entry.rsplit_once(':').filter(|_| !is_bare_ipv6) {
        Some((host, port)) if port.parse() == Ok(url.port()) => host,
        Some(_) => return false,
        None => entry,
    };
    match url.address() {
        _ if entry == "*" => true,
        Some(address) => is_in_range(address, entry).unwrap_or(false),
        None => {
            let dotted = |name: &str| format!(".{}", name.trim_matches(['*', '.']).to_ascii_lowercase());
            dotted(url.uri().host().unwrap_or_default()).ends_with(&dotted(entry))
        }
    }
}

/// `None` if `range` is no address or range of the same family.
fn is_in_range(address: IpAddr, range: &str) -> Option<bool> {
    let (base, prefix) = range.split_once('/').map_or((range, None), |(base, prefix)| (base, Some(prefix)));
    let (width, shared_bits) = match (address, base.trim_matches(['[', ']']).parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (32, (a.to_bits() ^ b.to_bits()).leading_zeros()),
        (IpAddr::V6(a), IpAddr::V6(b)) => (128, (a.to_bits() ^ b.to_bits()).leading_zeros()),
        _ => return None,
    };
    Some(shared_bits >= prefix.map_or(Ok(width), str::parse).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_addresses_and_ranges() {
        for (host, covering, other) in [
            (
                "mcp.corp.test",
                "corp.test .corp.test *.corp.test CORP.test. mcp.corp.test * corp.test:443",
                "orp.test test.corp corp.test:80 . ",
            ),
            (
                "10.1.2.3",
                "10.1.2.3 10.0.0.0/8 10.1.2.2/31 0.0.0.0/0 10.1.2.3:443",
                "2.3 10.1.2.4 10.1.2.0/31 10.1.2.3/33 10.0.0.0/x ::/0",
            ),
            (
                "[fd00::1]:8443",
                "fd00::1 [fd00::1] fd00::/8 [fd00::1]:8443",
                "fd00::2 fe80::/10 [fd00::1]:443 0.0.0.0/0",
            ),
        ] {
            let url = Url::parse(&format!("https://{host}/")).unwrap();
            covering.split(' ').for_each(|entry| assert!(covers(entry, &url), "{entry}"));
            other.split(' ').for_each(|entry| assert!(!covers(entry, &url), "{entry}"));
        }
    }
}
