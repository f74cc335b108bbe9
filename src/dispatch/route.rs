//! What a request means. Routing looks at the state and changes nothing; it returns the next [`Step`].

use std::sync::Arc;
use std::time::Duration;

use super::Dispatcher;
use super::call::Call;
use super::parking::STATE_PREFIX;
use super::subscription::{Change, Filter};
use crate::catalog::{Catalog, Definition, View};
use crate::gate::ToolPolicy;
use crate::home::offer::LocalOffer;
use crate::home::register::LocalTool;
use crate::wire::{Json, Level, List, Object, Outcome, Revision, RpcError, adapt, code, content};

/// How long a request waits for an upstream that might have what it is looking for.
pub const PATIENCE: Duration = Duration::from_secs(20);

pub enum Step {
    Reply(Outcome),
    /// A reply that takes too long to make on the dispatcher.
    Compute(Box<dyn FnOnce() -> Outcome + Send>),
    /// Route the call again when this may have come about.
    Await(Need),
    /// Take it to the gate.
    Act(Action),
    /// Pass it to an upstream, which does nothing but answer.
    Relay {
        upstream: String,
        params: Object,
    },
    /// It continues the call that is parked under this state.
    Resume(String),
    SetLevel(Level),
    Subscribe(Change),
    Listen(Filter),
}

pub enum Need {
    /// The catalog, which is a file read or a job away.
    Caches,
    /// Some catalog of every upstream, for as long as [`PATIENCE`] lasts.
    Catalogs,
    /// An up-to-date list from those that are connected.
    Fresh(List),
    /// This upstream, ready for calls.
    Upstream(String),
}

/// Something that runs only with a permit.
pub struct Action {
    pub policy: Arc<ToolPolicy>,
    /// A tool's arguments, or another method's params.
    pub input: Json,
    pub target: Target,
    /// It was called by its own name, so the client knows its output schema.
    pub is_direct: bool,
}

#[derive(Clone)]
pub enum Target {
    Local(Arc<LocalTool>),
    Offer(Arc<LocalOffer>),
    /// `params` lack what the permit supplies.
    Upstream {
        id: String,
        params: Object,
        definition: Option<Arc<Definition>>,
    },
}

pub type Routed = Result<Step, RpcError>;

pub fn failed(message: &str) -> Step {
    Step::Reply(Ok(content::failure(message)))
}

pub fn required<'a>(params: &'a Object, key: &str) -> Result<std::borrow::Cow<'a, str>, RpcError> {
    params.str(key).ok_or_else(|| RpcError::invalid_params(format!("the params need {key:?}, a string")))
}

pub fn arguments_of(call: &Call) -> Result<Json, RpcError> {
    let arguments = content::arguments(&call.params);
    if !arguments.is_object() {
        return Err(RpcError::invalid_params(r#""arguments" must be an object"#));
    }
    Ok(arguments)
}

impl Dispatcher {
    pub(super) fn route(&self, catalog: &Arc<Catalog>, call: &Call) -> Routed {
        let (method, is_modern) = (call.method.as_str(), call.peer.revision.is_modern());
        let is_of_other_era = match method {
            "initialize" | "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => {
                is_modern
            }
            "server/discover" | "subscriptions/listen" => !is_modern,
            _ => false,
        };
        if is_of_other_era {
            return Err(RpcError::unknown_method(method));
        }
        let view =
            View::new(catalog, &call.caller.profiles).map_err(|cause| RpcError::new(code::REFUSED, cause))?;
        if adapt::may_ask(method) {
            if let Some(refusal) = self.policy_refusal(call) {
                return Ok(refusal);
            }
            if let Some(state) =
                call.params.str("requestState").filter(|state| state.starts_with(STATE_PREFIX))
            {
                return Ok(Step::Resume(state.into_owned()));
            }
        }
        match (method, &self.config.wrapped) {
            ("logging/setLevel", _) => {
                let level = call.params.read("level");
                level
                    .map(Step::SetLevel)
                    .ok_or_else(|| RpcError::invalid_params(r#""level" is not a log level"#))
            }
            ("subscriptions/listen" | "resources/subscribe" | "resources/unsubscribe", _) => {
                self.route_subscription(&view, call)
            }
            (_, Some(wrapped)) => self.route_wrapped(&view, call, wrapped),
            ("initialize" | "server/discover", None) => Ok(self.greet(
                call,
                own_capabilities(),
                Object::new().with_some("instructions", view.greeting()),
            )),
            ("tools/call", None) => self.route_tool_call(catalog, &view, call),
            ("prompts/get" | "resources/read" | "completion/complete", None) => self.route_offer(&view, call),
            (_, None) => self.route_list(
                &view,
                call,
                List::from_method(method).ok_or_else(|| RpcError::unknown_method(method))?,
            ),
        }
    }

    pub(super) fn policy_refusal(&self, call: &Call) -> Option<Step> {
        let message =
            format!("Calls are refused until this policy file is mended. {}", self.config.policy_fault()?);
        Some(Step::Reply(call.failure(code::REFUSED, &message)))
    }

    /// The result of `initialize` or `server/discover`.
    pub(super) fn greet(&self, call: &Call, capabilities: Json, rest: Object) -> Step {
        let greeting = if call.peer.revision.is_modern() {
            Object::new().with("supportedVersions", Revision::offered(self.config.settings.serve_legacy))
        } else {
            Object::new()
                .with("protocolVersion", call.peer.revision.as_str())
                .with("serverInfo", self.identity())
        };
        Step::Reply(Ok(greeting.with("capabilities", capabilities).with_all(&rest)))
    }

    pub(super) fn is_patient(&self, call: &Call) -> bool {
        self.now < call.arrived + PATIENCE
    }

    fn route_list(&self, view: &View<'_>, call: &Call, list: List) -> Routed {
        if call.params.get("cursor").is_some() {
            return Err(RpcError::invalid_params("this list has one page, so no cursor is valid"));
        }
        Ok(match list {
            _ if self.is_recalling() => Step::Await(Need::Caches),
            List::Prompts | List::Resources | List::Templates
                if self.is_patient(call) && self.may_be_stale(list, call.has_asked_for_list) =>
            {
                Step::Await(Need::Fresh(list))
            }
            _ => Step::Reply(Ok(
                Object::new().with(list.field(), view.items(list).into_iter().collect::<Json>())
            )),
        })
    }
}

fn own_capabilities() -> Json {
    let changes = serde_json::json!({"listChanged": true});
    let resources = serde_json::json!({"listChanged": true, "subscribe": true});
    serde_json::json!({"tools": changes, "prompts": changes, "resources": resources, "completions": {}, "logging": {}}).into()
}
