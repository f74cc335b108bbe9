//! The operator's own proxy, which ours passes requests on to.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::hosts::Target;
use crate::common::proxy_variables;
use crate::home::sandbox::Host;

pub struct OuterProxy {
    pub target: Target,
    /// Header lines to add to each request.
    pub headers: String,
}

impl OuterProxy {
    /// The proxy that `env` names for `target`, if it names one.
    pub fn choose(
        env: &BTreeMap<OsString, OsString>,
        target: &Target,
        is_tunnel: bool,
    ) -> io::Result<Option<OuterProxy>> {
        let (host, port) = (target.host.to_string(), target.port);
        if proxy_variables::exempts("localhost,127.0.0.1,::1", &host, port) {
            return Ok(None);
        }
        let variable = |name: &str| Some(env.get(OsStr::new(name))?.to_str()?.to_owned());
        let chosen = proxy_variables::choose(variable, is_tunnel, &host, port);
        let unusable = || {
            io::Error::other("a confined program can use only an outer proxy of the kind http://HOST:PORT")
        };
        chosen.map(|(_, url)| OuterProxy::parse(&url).ok_or_else(unusable)).transpose()
    }

    fn parse(url: &str) -> Option<OuterProxy> {
        let authority = url.strip_prefix("http://").unwrap_or(url).trim_end_matches('/');
        let (credentials, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (host, port) = Host::with_port(address).filter(|_| !authority.contains("://"))?;
        let headers = match Vec::from_iter(percent_encoding::percent_decode_str(credentials)) {
            none if none.is_empty() => String::new(),
            credentials => format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials)),
        };
        Some(OuterProxy { target: Target { host, port: port.unwrap_or(80) }, headers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_chosen_with_its_credentials_unless_the_host_is_exempt() {
        let variables =
            [("HTTPS_PROXY", "http://me:p%40@proxy.example:3128/"), ("no_proxy", "A.example, 10.1.0.0/16")];
        let env = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let choose = |host| {
            OuterProxy::choose(&env, &Target { host: Host::with_port(host).unwrap().0, port: 443 }, true)
                .unwrap()
        };
        for direct in ["a.example", "x.a.EXAMPLE", "10.1.2.3", "localhost", "127.0.0.1", "[::1]"] {
            assert!(choose(direct).is_none(), "{direct}");
        }
        for through in ["xa.example", "10.2.0.1"] {
            let OuterProxy { target, headers } = choose(through).unwrap();
            assert_eq!(
                format!("{target} {headers}"),
                "proxy.example:3128 Proxy-Authorization: Basic bWU6cEA=\r\n"
            );
        }
        assert!(OuterProxy::parse("socks5://me@proxy.example:1080").is_none());
    }
}
