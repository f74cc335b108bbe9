//! Properties of the proxy's parser.

use super::proxy_request::ProxyRequest;
use crate::fuzz::Property;

pub const ALL: &[Property] = &[Property {
    name: "proxy",
    check: what_is_sent_on_names_only_the_host_that_was_judged,
    examples: &[
        "CONNECT a.example:443 HTTP/1.1\r\nHost: b.example\r\n\r\n",
        "CONNECT [::ffff:127.0.0.1]:80 HTTP/1.0\n\n",
        "GET http://A.example.:8080?q=@b.example HTTP/1.1\r\nHost: b.example\r\nProxy-Authorization: x\r\n\r\n",
        "POST http://10.0.0.5/x#y HTTP/1.1\r\nContent-Length: +5\r\nX: é\r\n\r\n",
        "PUT http://a.example@b.example/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
}];

fn what_is_sent_on_names_only_the_host_that_was_judged(input: &[u8]) {
    let Some(request) = ProxyRequest::parse(input) else { return };
    let target = request.target.to_string();
    assert!(target.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte)));

    let head = request.head(Some(""));
    let text = String::from_utf8_lossy(&head);
    let lines = Vec::from_iter(text.strip_suffix("\r\n\r\n").unwrap().split("\r\n"));
    assert!(lines.iter().all(|line| !line.is_empty() && !line.contains(['\r', '\n'])));
    let hosts = Vec::from_iter(lines.iter().filter(|line| line.to_ascii_lowercase().starts_with("host:")));
    assert!(matches!(hosts[..], [host] if target == host[6..] || target == format!("{}:80", &host[6..])));
    // Two headers are added, which may pass the limit on their number.
    assert!(lines.len() > 100 || ProxyRequest::parse(&head) == Some(request));
}
