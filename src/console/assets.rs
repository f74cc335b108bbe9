//! The page's files, which are part of the binary.

use crate::serve::listener::{HttpRequest, Method, Response};

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../assets/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "index.html",
    "icon.svg",
    "base.css",
    "controls.css",
    "tabs.css",
    "main.js",
    "lib/api.js",
    "lib/dialog.js",
    "lib/dom.js",
    "lib/fields.js",
    "lib/form.js",
    "lib/widgets.js",
    "tabs/approvals.js",
    "tabs/command-line.js",
    "tabs/dials.js",
    "tabs/log.js",
    "tabs/log-chart.js",
    "tabs/overview.js",
    "tabs/policy.js",
    "tabs/policy-conditions.js",
    "tabs/policy-editor.js",
    "tabs/sandbox.js",
    "tabs/server-detail.js",
    "tabs/server-editor.js",
    "tabs/servers.js",
    "tabs/settings.js",
    "tabs/surface.js",
    "tabs/tool-detail.js",
    "tabs/tool-editor.js",
    "tabs/tool-result.js",
    "tabs/tool-trial.js",
    "tabs/tools.js",
];

pub fn serve(request: &HttpRequest) -> Response {
    let name = match request.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    match (FILES.iter().find(|(own, _)| *own == name), request.method()) {
        (Some((_, text)), Method::Get | Method::Head) => {
            Response::new(200).with_body(media_type(name), *text)
        }
        (Some(_), _) => Response::refusal(405, "this path takes GET, HEAD").with("Allow", "GET, HEAD"),
        (None, _) => Response::refusal(404, "nothing is at this path; the console is at /"),
    }
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
