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
use super::upstreams::Readiness;
use super::{Action, Call, Catalogs, Context, Upstreams, questions, redaction};
use crate::catalog::{Catalog, Identity, Tool, View};
use crate::gate::Redactor;
use crate::wire::{Json, List, Object, Outcome, Revision, RpcError, adapt, code, content};

/// How long a request waits for an upstream that might have what it is looking for.
pub const LISTING_WAIT: Duration = Duration::from_secs(20);

type Routed = Result<Step, RpcError>;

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

pub fn route(
    call: &Call,
    catalog: &Arc<Catalog>,
    catalogs: &Catalogs,
    upstreams: &Upstreams,
    cx: &Context,
) -> Step {
    let routed = check_era(call).and_then(|()| match View::new(catalog, &call.caller.profiles) {
        Ok(view) => Router { call, catalog, view, catalogs, upstreams, cx }.route(),
        Err(cause) if adapt::may_ask(&call.method) => Ok(outside_profile(call, &cause.to_string())),
        Err(cause) => Err(RpcError::new(code::REFUSED, cause.to_string())),
    });
    routed.unwrap_or_else(|error| Step::Reply(Err(error)))
}

fn check_era(call: &Call) -> Result<(), RpcError> {
    let is_modern = call.peer.revision.is_modern();
    let is_of_other_era = match call.method.as_str() {
        "initialize" | "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => {
            is_modern
        }
        "server/discover" | "subscriptions/listen" => !is_modern,
        _ => false,
    };
    if is_of_other_era { Err(RpcError::unknown_method(&call.method)) } else { Ok(()) }
}

impl Router<'_> {
    fn route(&self) -> Routed {
        let (method, params) = (self.call.method.as_str(), &self.call.params);
        if adapt::may_ask(method)
            && let Some(step) =
                self.policy_refusal().or_else(|| questions::own_state(params).map(|_| Step::Resume))
        {
            return Ok(step);
        }
        match (method, &self.cx.config.wrapped) {
            ("logging/setLevel", _) => {
                let level = params.read("level").map(Step::SetLevel);
                level.ok_or_else(|| RpcError::invalid_params(r#""level" is not a log level"#))
            }
            ("subscriptions/listen" | "resources/subscribe" | "resources/unsubscribe", _) => {
                self.subscription()
            }
            (_, Some(wrapped)) => self.wrapped(wrapped),
            ("server/discover", None) if self.would_lose_roots() => Err(RpcError::unknown_method(method)),
            ("initialize" | "server/discover", None) => Ok(self
                .greet(own_capabilities(), &Object::new().with_some("instructions", self.view.greeting()))),
            ("tools/call", None) => self.tool_call(),
            ("prompts/get" | "resources/read" | "completion/complete", None) => self.offer(),
            (_, None) => {
                self.list(List::from_method(method).ok_or_else(|| RpcError::unknown_method(method))?)
            }
        }
    }

    fn policy_refusal(&self) -> Option<Step> {
        let fault = self.cx.config.policy_fault()?.to_string();
        let message = format!("Calls are refused until this policy file is mended. {fault}");
        Some(refuse(
            self.call,
            None,
            "broken",
            Some(&fault),
            Step::Reply(self.call.failure(code::REFUSED, &message)),
        ))
    }

    /// Refuses a call of a tool that is not in the caller's view, where `found` is the tool if there is one.
    fn refuse_absent(&self, found: Option<&Tool>, then: Step) -> Step {
        let entry = match found {
            None => "unknown",
            Some(tool) if !self.view.admits(&tool.identity) => "profile",
            Some(tool) if tool.is_enabled => "pin",
            Some(_) => "disabled",
        };
        refuse(self.call, found.map(Tool::id), entry, found.and_then(|tool| tool.held), then)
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

    /// A legacy server asks for roots outside any call, which only a legacy client can answer. Declining the modern
    /// era makes the client fall back.
    fn would_lose_roots(&self) -> bool {
        let (config, capabilities) =
            (&self.cx.config, self.call.peer.capabilities.to_object().unwrap_or_default());
        let is_modern = |id| self.upstreams.server(id).is_some_and(|server| server.revision.is_modern());
        let mut entries = config.upstreams.iter().map(|upstream| &upstream.entry);
        self.cx.may_decline_modern_era()
            && capabilities.get("roots").is_some()
            && entries
                .any(|entry| entry.roots && entry.is_enabled() && !entry.modern_only && !is_modern(&entry.id))
    }

    /// The result of `initialize` or `server/discover`.
    fn greet(&self, capabilities: Json, rest: &Object) -> Step {
        let revision = self.call.peer.revision;
        let greeting = if revision.is_modern() {
            Object::new().with("supportedVersions", Revision::offered(self.cx.config.settings.serve_legacy))
        } else {
            Object::new().with("protocolVersion", revision.as_str()).with("serverInfo", &self.cx.identity)
        };
        let rest = rest.clone();
        self.redacted(move |redactor| {
            Ok(greeting.with("capabilities", capabilities).with_all(&redactor.fields(rest)))
        })
    }

    fn list(&self, list: List) -> Routed {
        if self.call.params.get("cursor").is_some() {
            return Err(RpcError::invalid_params("this list has one page, so no cursor is valid"));
        }
        Ok(if self.upstreams.is_reading_caches() {
            Step::Await(Need::Caches)
        } else if list != List::Tools && self.awaits_fresh(list) {
            Step::Await(Need::Fresh(list))
        } else {
            let page = Object::new().with(list.field(), self.view.items(list).into_iter().collect::<Json>());
            self.redacted(move |redactor| redaction::of_answer(Some(list), Ok(page), redactor))
        })
    }

    /// The step that takes the call to the gate.
    fn act(&self, identity: &Identity, input: Json, target: Target, is_direct: bool) -> Routed {
        // Only a modern upstream makes states that are not ours.
        let is_modern =
            || matches!(&target, Target::Upstream(to, _) if self.upstreams.is_modern(&to.entry.id));
        if self.call.params.has("requestState") && !is_modern() {
            return Err(RpcError::invalid_params("the requestState was not issued by this server"));
        }
        let (policy, grounds) =
            (self.catalogs.policy(&self.cx.config, identity), Grounds::new("default", None));
        Ok(Step::Act(Action { policy, input, target, is_direct, grounds }))
    }

    /// What to do with the call if the upstream `id` cannot take it now.
    fn unless_ready(&self, id: &str) -> Option<Step> {
        let readiness = self.upstreams.get(id).map(|upstream| upstream.readiness(self.call, self.cx));
        match readiness.unwrap_or(Readiness::Down("is disabled")) {
            Readiness::Ready => None,
            Readiness::Soon => Some(Step::Await(Need::Upstream(id.to_owned()))),
            Readiness::Down(cause) => {
                let message = format!("The upstream {id:?} is down: it {cause}");
                Some(self.redacted_whole(self.call.failure(code::INTERNAL, &message)))
            }
        }
    }

    fn may_yet_list(&self, id: &str) -> bool {
        self.upstreams.get(id).is_some_and(|upstream| upstream.may_yet_list(self.call, self.cx))
    }

    fn may_wait(&self) -> bool {
        self.cx.now < self.call.arrived + LISTING_WAIT
    }

    fn awaits_listings(&self) -> bool {
        self.may_wait() && self.upstreams.lacks_listings()
    }

    fn awaits_fresh(&self, list: List) -> bool {
        self.may_wait() && self.upstreams.may_be_stale(list, self.call)
    }

    /// The tool that a `tools/call` names, and its arguments.
    fn name_and_arguments(&self) -> Result<(Cow<'_, str>, Json), RpcError> {
        let (name, arguments) = (required(&self.call.params, "name")?, content::arguments(&self.call.params));
        if !arguments.is_object() {
            return Err(RpcError::invalid_params(r#""arguments" must be an object"#));
        }
        Ok((name, arguments))
    }
}

/// Has the refusal recorded before `then` tells the client. Without `id`, the record names what was asked for.
fn refuse(call: &Call, id: Option<&str>, entry: &'static str, reason: Option<&str>, then: Step) -> Step {
    let (name, arguments) = match (&call.inner, call.params.read("name")) {
        (Some(Ok(inner)), _) => (inner.name.clone(), inner.arguments.clone()),
        (_, Some(name)) if call.method == "tools/call" => (name, content::arguments(&call.params)),
        _ => (call.method.clone(), Json::from(&call.params)),
    };
    let grounds = Grounds::new(entry, reason);
    Step::Refuse { tool: id.map_or(name, str::to_owned), arguments, grounds, then: Box::new(then) }
}

fn outside_profile(call: &Call, message: &str) -> Step {
    refuse(call, None, "profile", Some(message), Step::Reply(Err(RpcError::new(code::REFUSED, message))))
}

fn failed(message: &str) -> Step {
    Step::Reply(Ok(content::failure(message)))
}

fn unknown_tool(name: &str) -> Step {
    Step::Reply(Err(RpcError::invalid_params(format!("unknown tool {name:?}"))))
}

fn required<'a>(params: &'a Object, key: &str) -> Result<Cow<'a, str>, RpcError> {
    params.str(key).ok_or_else(|| RpcError::invalid_params(format!("the params need {key:?}, a string")))
}

fn own_capabilities() -> Json {
    let changes = serde_json::json!({"listChanged": true});
    let resources = serde_json::json!({"listChanged": true, "subscribe": true});
    serde_json::json!({"tools": changes, "prompts": changes, "resources": resources, "completions": {}, "logging": {}}).into()
}
