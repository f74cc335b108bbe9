//! Which hosts and addresses a confined program may reach. No I/O.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::home::sandbox::{Host, HostPattern};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Target {
        Target { host: Host::Address(address.ip().to_canonical()), port: address.port() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    NotListed(Target),
    Denied(Target),
    /// The name is listed, but the address that it resolves to is not.
    Address(Target, IpAddr),
    /// The program did not use the proxy.
    Direct(Target),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::NotListed(target) => write!(f, "{target}, which is not in its allowedDomains"),
            Refusal::Denied(target) => write!(f, "{target}, which is in its deniedDomains"),
            Refusal::Address(target, address) => {
                write!(f, "{target}, whose address {address} is denied, or is private and not listed")
            }
            Refusal::Direct(target) => write!(f, "{target}, which it tried to reach without the proxy"),
        }
    }
}

#[derive(Clone)]
pub struct Hosts {
    pub allowed: Vec<HostPattern>,
    pub denied: Vec<HostPattern>,
}

fn lists(patterns: &[HostPattern], target: &Target) -> bool {
    patterns.iter().any(|pattern| pattern.matches(&target.host, target.port))
}

impl Hosts {
    /// Comes before the lookup, since a lookup would itself send the name out.
    pub fn check_name(&self, target: &Target) -> Result<(), Refusal> {
        if lists(&self.denied, target) {
            Err(Refusal::Denied(target.clone()))
        } else if lists(&self.allowed, target) {
            Ok(())
        } else {
            Err(Refusal::NotListed(target.clone()))
        }
    }

    /// Of the addresses that `target` resolves to, those that may be reached. Fails if it has only others.
    pub fn check_addresses(&self, target: &Target, found: &[SocketAddr]) -> Result<Vec<SocketAddr>, Refusal> {
        let localhost = Target { host: Host::Name("localhost".to_owned()), port: target.port };
        let may_reach = |address: &SocketAddr| {
            let (ip, address) = (address.ip().to_canonical(), Target::from(*address));
            let is_listed =
                lists(&self.allowed, &address) || (ip.is_loopback() && lists(&self.allowed, &localhost));
            (is_public(ip) || is_listed) && !lists(&self.denied, &address)
        };
        let reachable = Vec::from_iter(found.iter().copied().filter(may_reach));
        match found.first() {
            Some(first) if reachable.is_empty() => Err(Refusal::Address(target.clone(), first.ip())),
            _ => Ok(reachable),
        }
    }
}

/// Whether `address` is on the internet, as opposed to this machine, its network or its cloud's own services.
fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
                // Azure's platform address.
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(embedded(address, 0)),
            [0x2002, ..] => is_public(embedded(address, 80)),
            // Teredo and the other special blocks of 2001::/23.
            [0x2001, ..0x200, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

fn embedded(address: Ipv6Addr, bits_after: u32) -> IpAddr {
    Ipv4Addr::from_bits((address.to_bits() >> bits_after) as u32).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(allowed: &str, denied: &str) -> Hosts {
        let read =
            |list: &str| list.split_whitespace().map(|text| text.to_owned().try_into().unwrap()).collect();
        Hosts { allowed: read(allowed), denied: read(denied) }
    }

    fn target(text: &str) -> Target {
        Host::with_port(text).map(|(host, port)| Target { host, port: port.unwrap() }).unwrap()
    }

    #[test]
    fn a_name_is_listed_whole_or_below_a_wildcard() {
        let hosts = hosts("A.example *.b.example c.example:443 [::1] 10.0.0.5:80", "no.b.example");
        for allowed in
            ["a.EXAMPLE.:1", "x.y.b.example:2", "c.example:443", "[0::1]:3", "[::ffff:10.0.0.5]:80"]
        {
            assert_eq!(hosts.check_name(&target(allowed)), Ok(()));
        }
        let refused =
            "xa.example:1 x.a.example:1 a.example.net:1 b.example:1 xb.example:1 c.example:80 10.0.0.5:81";
        for refused in refused.split(' ').chain(["NO.b.example.:1"]) {
            assert!(hosts.check_name(&target(refused)).is_err(), "{refused}");
        }
        for bad in [
            "*",
            "https://a.example",
            "a.example/x",
            "*.10.0.0.5",
            "127.1",
            "0x7f000001",
            "a:",
            "::1",
            "a..b",
        ] {
            assert!(HostPattern::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_listed_name_leads_to_a_private_address_only_if_that_is_listed_too() {
        let reaches = |hosts: &Hosts, address: &str| {
            let found = [SocketAddr::new(address.parse().unwrap(), 443)];
            hosts.check_addresses(&target("a.example:443"), &found).is_ok()
        };
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.2 169.254.169.254 168.63.129.16 172.31.0.1 \
            192.168.1.1 192.0.0.192 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 fe80::1 \
            fd00:ec2::254 ff02::1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1";
        let by_name = hosts("a.example", "203.0.113.9");
        for address in private.split(' ').chain(["203.0.113.9"]) {
            assert!(!reaches(&by_name, address), "{address}");
        }
        for address in ["203.0.113.7", "172.32.0.1", "100.128.0.1", "2001:db8::1", "64:ff9b::cb00:7107"] {
            assert!(reaches(&by_name, address), "{address}");
        }
        let with_addresses = hosts("a.example localhost 10.1.2.3:443 10.1.2.4:80", "");
        let reached = ["::1", "10.1.2.3", "10.1.2.4"].map(|address| reaches(&with_addresses, address));
        assert_eq!(reached, [true, true, false]);
    }
}
