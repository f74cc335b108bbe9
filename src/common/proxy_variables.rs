//! `HTTPS_PROXY`, `NO_PROXY` and the like, as curl reads them.

use std::net::IpAddr;

/// The name and value of the variable that gives the proxy for `host`. `None` if it is to be reached directly.
pub fn choose(
    variable: impl Fn(&str) -> Option<String>,
    is_https: bool,
    host: &str,
    port: u16,
) -> Option<(&'static str, String)> {
    let set = |name: &'static str| Some((name, variable(name).filter(|value| !value.is_empty())?));
    if set("no_proxy").or_else(|| set("NO_PROXY")).is_some_and(|(_, list)| exempts(&list, host, port)) {
        return None;
    }
    let own = if is_https { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(set)
}

/// Whether `list` names `host`, which is written as in a URL.
pub fn exempts(list: &str, host: &str, port: u16) -> bool {
    list.split([',', ' ', '\t']).any(|entry| covers(entry, host, port))
}

/// An entry is `*`, a domain, an address or a range, perhaps with a port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let is_bare_ipv6 = entry.matches(':').count() > 1 && !entry.contains("]:");
    let entry = match entry.rsplit_once(':').filter(|_| !is_bare_ipv6) {
        Some((start, listed)) if listed.parse() == Ok(port) => start,
        Some(_) => return false,
        None => entry,
    };
    match host.trim_matches(['[', ']']).parse::<IpAddr>().ok() {
        _ if entry == "*" => true,
        Some(address) => is_in_range(address.to_canonical(), entry).unwrap_or(false),
        None => {
            let dotted = |name: &str| format!(".{}", name.trim_matches(['*', '.']).to_ascii_lowercase());
            dotted(host).ends_with(&dotted(entry))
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
                "[fd00::1]",
                "fd00::1 [fd00::1] fd00::/8 [fd00::1]:443",
                "fd00::2 fe80::/10 [fd00::1]:80 0.0.0.0/0",
            ),
        ] {
            covering.split(' ').for_each(|entry| assert!(covers(entry, host, 443), "{entry}"));
            other.split(' ').for_each(|entry| assert!(!covers(entry, host, 443), "{entry}"));
        }
    }
}
