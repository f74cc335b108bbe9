//! The cookies of one upstream, such as a load balancer sets. They stay in memory and go to its origin alone.

use std::collections::BTreeMap;
use std::sync::Mutex;

use ureq::http::HeaderMap;
use ureq::http::header::{COOKIE, SET_COOKIE};

use crate::common::lock;

const MOST_COOKIES: usize = 50;
const LONGEST_COOKIE: usize = 4096;

/// Values by name. `Domain` and `Path` are ignored, and a cookie lasts until the server replaces or clears it.
#[derive(Default)]
pub struct Cookies(Mutex<BTreeMap<String, String>>);

impl Cookies {
    pub fn take_from(&self, response: &HeaderMap) {
        let lines = response.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok());
        for line in lines.filter(|line| line.len() <= LONGEST_COOKIE) {
            let (cookie, attributes) = line.split_once(';').unwrap_or((line, ""));
            let Some((name, value)) = pair(cookie) else { continue };
            let has_expired = attributes.split(';').filter_map(pair).any(|(attribute, age)| {
                attribute.eq_ignore_ascii_case("max-age") && age.parse().is_ok_and(|age: i64| age <= 0)
            });
            let mut cookies = lock(&self.0);
            cookies.remove(name);
            if !has_expired && !value.is_empty() && cookies.len() < MOST_COOKIES {
                cookies.insert(name.to_owned(), value.to_owned());
            }
        }
    }

    /// A configured cookie is kept, unless the server has set one of its name.
    pub fn add_to(&self, request: &mut HeaderMap) {
        let cookies = lock(&self.0);
        if cookies.is_empty() {
            return;
        }
        let configured = request.get(COOKIE).and_then(|line| line.to_str().ok()).unwrap_or_default();
        let mut all = BTreeMap::from_iter(configured.split(';').filter_map(pair));
        all.extend(cookies.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let line = Vec::from_iter(all.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
        request.insert(COOKIE, line.try_into().expect("each part came from a header"));
    }
}

fn pair(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').map(|(name, value)| (name.trim(), value.trim()))
}
