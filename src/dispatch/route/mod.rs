//! What a request means. Routing reads the catalog and the upstreams, changes nothing, and returns a [`Step`].

mod offers;
mod step;
mod subscriptions;
mod tools;
mod wrap;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

pub use offers::take_protocol_params;
pub use step::{Need, Step};
pub use wrap::screen_tools;

use super::calls::Target;
use super::record::Grounds;
use super::{Action, Call, Catalogs, Context, Upstreams, questions, redaction};
use crate::catalog::{Catalog, Identity, View};
use crate::gate::Redactor;
use crate::home::expose::UpstreamEntry;
use crate::wire::{Json, List, Object, Outcome, Revision, RpcError, adapt, code, content};

/// How long a request waits for an upstream that might have what it is looking for.
pub const LISTING_WAIT: Duration = Duration::from_secs(20);

const LEGACY_METHODS: &[&str] =
    &["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];
const MODERN_METHODS: &[&str] = &["server/discover", "subscriptions/listen"];

/// `Err` is a step that ends the routing early: a wait, a refusal or an error.
type Routed<T = Step> = Result<T, Step>;

/// One call, and all that its route depends on.
struct Router<'a> {
    call: &'a Call,
    catalog: &'a Arc<Catalog>,
    /// The caller's part of the catalog.
    view: View<'a>,
    catalogs: &'a Catalogs,
    upstreams: &'a Upstreams,
    cx: &'a Context,
}

pub fn route(call: &Call, catalogs: &mut Catalogs, upstreams: &Upstreams, cx: &Context) -> Step {
    let of_other_era = if call.is_modern() { LEGACY_METHODS } else { MODERN_METHODS };
    let catalog = &catalogs.current(upstreams, cx);
    match View::new(catalog, &call.caller.profiles) {
        _ if of_other_era.contains(&call.method.as_str()) => RpcError::unknown_method(&call.method).into(),
        Ok(view) => {
            Router { call, catalog, view, catalogs, upstreams, cx }.route().unwrap_or_else(|early| early)
        }
        Err(cause) if adapt::may_ask(&call.method) => outside_profile(call, &cause.to_string()),
        Err(cause) => RpcError::new(code::REFUSED, cause.to_string()).into(),
    }
}

impl Router<'_> {
    fn route(&self) -> Routed {
        let (method, params) = (self.call.method.as_str(), &self.call.params);
        if adapt::may_ask(method) {
            self.require_policy()?;
            if questions::own_state(params).is_some() {
                return Ok(Step::Resume);
            }
        }
        match (method, &self.cx.config.wrapped) {
            ("logging/setLevel", _) if let Some(level) = params.read("level") => Ok(Step::SetLevel(level)),
            ("logging/setLevel", _) => invalid(r#""level" is not a log level"#),
            ("subscriptions/listen" | "resources/subscribe" | "resources/unsubscribe", _) => {
                self.subscription()
            }
            (_, Some(wrapped)) => self.wrapped(wrapped),
            ("server/discover", None) if self.would_lose_roots() => self.unknown_method(),
            ("initialize" | "server/discover", None) => {
                let rest = Object::new().with_some("instructions", self.view.greeting());
                Ok(self.greet(own_capabilities(), rest))
            }
            ("tools/call", None) => self.tool_call(),
            ("prompts/get" | "resources/read" | "completion/complete", None) => self.offer(),
            (_, None) if let Some(list) = List::from_method(method) => self.list(list),
            (_, None) => self.unknown_method(),
        }
    }

    fn unknown_method(&self) -> Routed {
        Err(RpcError::unknown_method(&self.call.method).into())
    }

    /// A legacy server asks for roots outside any call, which only a legacy client can answer. Declining the modern
    /// era makes the client fall back.
    fn would_lose_roots(&self) -> bool {
        let needs_legacy = |entry: &UpstreamEntry| {
            entry.roots && entry.is_enabled() && !entry.modern_only && !self.upstreams.is_modern(&entry.id)
        };
        self.cx.may_decline_modern_era()
            && self.call.peer.capabilities.fields().has("roots")
            && self.cx.config.upstreams.iter().any(|upstream| needs_legacy(&upstream.entry))
    }

    /// The result of `initialize` or `server/discover`.
    fn greet(&self, capabilities: Json, rest: Object) -> Step {
        let mut greeting = if self.call.is_modern() {
            Object::of("supportedVersions", Revision::offered(self.cx.config.settings.serve_legacy))
        } else {
            Object::of("protocolVersion", self.call.peer.revision.as_str())
                .with("serverInfo", &self.cx.identity)
        };
        greeting.set("capabilities", capabilities);
        self.redacted(move |redactor| Ok(greeting.with_all(&redactor.fields(rest))))
    }

    fn list(&self, list: List) -> Routed {
        if self.call.params.has("cursor") {
            return invalid("this list has one page, so no cursor is valid");
        } else if self.upstreams.is_reading_caches() {
            return Ok(Step::Await(Need::Caches));
        } else if list != List::Tools {
            self.await_fresh(list)?;
        }
        let page = Object::of(list.field(), self.view.items(list));
        Ok(self.redacted(move |redactor| redaction::of_answer(Some(list), Ok(page), redactor)))
    }

    /// The step that takes the call to the gate.
    fn act(&self, identity: &Identity, input: Json, target: Target, is_direct: bool) -> Routed {
        // Only a modern upstream makes states that are not ours.
        let is_modern =
            || matches!(&target, Target::Upstream(to, _) if self.upstreams.is_modern(&to.entry.id));
        if self.call.params.has("requestState") && !is_modern() {
            return invalid("the requestState was not issued by this server");
        }
        let policy = self.catalogs.policy(&self.cx.config, identity);
        Ok(Step::Act(Action { policy, input, target, is_direct, grounds: Grounds::new("default", None) }))
    }

    /// A reply that holds an upstream's words. If there are `redact` rules, a worker applies them all.
    fn redacted(&self, reply: impl FnOnce(&Redactor<'_>) -> Outcome + Send + 'static) -> Step {
        let config = Arc::clone(&self.cx.config);
        match redaction::by_all_rules(&config).is_empty() {
            true => Step::Reply(reply(&Redactor::default())),
            false => Step::Compute(Box::new(move || reply(&redaction::by_all_rules(&config)))),
        }
    }

    fn redacted_whole(&self, outcome: Outcome) -> Step {
        self.redacted(|redactor| redactor.outcome(outcome))
    }

    fn require_policy(&self) -> Routed<()> {
        let Some(fault) = self.cx.config.policy_fault().map(ToString::to_string) else { return Ok(()) };
        let message = format!("Calls are refused until this policy file is mended. {fault}");
        let reply = Step::Reply(self.call.failure(code::REFUSED, &message));
        Err(refuse(self.call, None, Grounds::new("broken", Some(&fault)), reply))
    }

    /// Goes on only if the upstream `id` can take the call now.
    fn await_upstream(&self, id: &str) -> Routed<()> {
        match self.upstreams.get(id).map_or(Err("is disabled"), |to| to.is_ready_for(self.call, self.cx)) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Step::Await(Need::Upstream(id.to_owned()))),
            Err(cause) => {
                let message = format!("The upstream {id:?} is down: it {cause}");
                Err(self.redacted_whole(self.call.failure(code::INTERNAL, &message)))
            }
        }
    }

    fn await_listings(&self) -> Routed<()> {
        self.await_if(self.upstreams.lacks_listings(), Need::Listings)
    }

    fn await_fresh(&self, list: List) -> Routed<()> {
        self.await_if(self.upstreams.may_be_stale(list, self.call), Need::Fresh(list))
    }

    fn await_if(&self, is_needed: bool, need: Need) -> Routed<()> {
        if is_needed && self.cx.now < self.call.arrived + LISTING_WAIT {
            Err(Step::Await(need))
        } else {
            Ok(())
        }
    }
}

/// Has the refusal recorded before `then` tells the client. Without `id`, the record names what was asked for.
fn refuse(call: &Call, id: Option<&str>, grounds: Grounds, then: Step) -> Step {
    let (name, arguments) = match (&call.inner, call.params.read("name")) {
        (Some(Ok(inner)), _) => (inner.name.clone(), inner.arguments.clone()),
        (_, Some(name)) if call.method == "tools/call" => (name, content::arguments(&call.params)),
        _ => (call.method.clone(), Json::from(&call.params)),
    };
    Step::Refuse { tool: id.map_or(name, str::to_owned), arguments, grounds, then: Box::new(then) }
}

fn outside_profile(call: &Call, message: &str) -> Step {
    refuse(call, None, Grounds::new("profile", Some(message)), RpcError::new(code::REFUSED, message).into())
}

fn invalid<T>(message: &str) -> Routed<T> {
    Err(RpcError::invalid_params(message).into())
}

fn required<'a>(params: &'a Object, key: &str) -> Routed<Cow<'a, str>> {
    params.str(key).map_or_else(|| invalid(&format!("the params need {key:?}, a string")), Ok)
}

fn own_capabilities() -> Json {
    Json::from(serde_json::json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    }))
}
