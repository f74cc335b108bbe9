//! The console's port and API. `tests/interop/console-*.test.mjs` have its page in a browser.

mod access;
mod api;

use ureq::http::{Request, Response, request};

use crate::support::*;

pub struct Console {
    process: Client,
    /// `http://127.0.0.1:PORT`
    origin: String,
    token: String,
}

impl Console {
    pub fn start(scratch: &Scratch) -> Console {
        Console::launch(scratch, &["--ui", "--port", "0"])
    }

    fn launch(scratch: &Scratch, args: &[&str]) -> Console {
        // A gateway that is killed leaves its socket behind.
        let process = Client::launch(scratch.command(args).env("TMPDIR", &scratch.root));
        let mut printed = process.await_stderr("the console is listening");
        if args.contains(&"--stdio") {
            assert_lacks(&printed, "token=");
            printed = scratch.run(&["console"]).ok();
        }
        let link = printed.split_whitespace().find(|word| word.contains("#token=")).unwrap();
        let (origin, token) = link.split_once("/#token=").unwrap();
        Console { origin: origin.to_owned(), token: token.to_owned(), process }
    }

    /// With no token.
    fn bare(&self, method: &str, path: &str) -> request::Builder {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        request.header("Content-Type", "application/json")
    }

    fn ask(&self, method: &str, path: &str) -> request::Builder {
        self.bare(method, path).header("Authorization", format!("Bearer {}", self.token))
    }

    #[track_caller]
    fn report(&self, name: &str) -> Value {
        body_of(200, send(self.ask("GET", &format!("/api/{name}")), ""))
    }

    #[track_caller]
    pub fn act(&self, name: &str, body: impl ToString) -> Value {
        body_of(200, send(self.ask("POST", &format!("/api/{name}")), body))
    }

    /// The cause.
    #[track_caller]
    fn refused(&self, name: &str, body: impl ToString) -> String {
        let refusal = body_of(400, send(self.ask("POST", &format!("/api/{name}")), body));
        refusal["error"].as_str().unwrap().to_owned()
    }
}

fn send(request: request::Builder, body: impl ToString) -> Response<String> {
    let config = ureq::config::Config::builder().http_status_as_error(false).proxy(None);
    let agent = config.timeout_global(Some(DEADLINE)).build().new_agent();
    let response = match body.to_string() {
        body if body.is_empty() => agent.run(request.body(()).unwrap()),
        body => agent.run(request.body(body).unwrap()),
    };
    response.unwrap().map(|mut body| body.read_to_string().unwrap())
}

#[track_caller]
fn body_of(status: u16, response: Response<String>) -> Value {
    assert_eq!(response.status(), status, "{}", response.body());
    serde_json::from_str(response.body()).unwrap()
}
