//! Modern requests. Each has a client of its own, so a hang-up cancels it and nothing else.

use std::sync::Arc;

use super::reply::Exchange;
use super::{McpRequest, Response, Served, invalid, rpc_refusal};
use crate::dispatch::Via;
use crate::wire::{Json, Message, Object, Revision, RpcError, meta, mirror};

pub const VERSION_HEADER: &str = "MCP-Protocol-Version";

impl McpRequest<'_> {
    pub(super) fn is_modern(&self, message: &Message) -> bool {
        let named = self.http.header(VERSION_HEADER).and_then(Revision::parse);
        let is_modern = named.is_some_and(Revision::is_modern)
            || matches!(message, Message::Request { params, .. } if params.object("_meta").has(meta::VERSION));
        is_modern && !self.endpoint.is_sse
    }

    pub(super) fn post_modern(&mut self, message: Message) -> Served {
        let (id, method, params) = match &message {
            Message::Request { id, method, params } => (id, method, params),
            // There is no session for it to act on.
            Message::Notification { .. } => return self.http.respond(Response::new(202)),
            Message::Response { .. } => return Err(invalid(400, None, "a modern client sends no responses")),
        };
        self.check_headers(method, params).map_err(|error| rpc_refusal(400, Some(id), error))?;
        let is_subscription = method == "subscriptions/listen";
        if is_subscription {
            self.require_events()?;
        }
        let mirrored = self.http.headers().filter(|(name, _)| name.starts_with(mirror::PARAM_PREFIX));
        let mirrored = mirrored.map(|(name, value)| (name.clone(), value.clone())).collect();
        let client = Arc::new(self.host.handle.open(self.caller(), None));
        let exchange =
            Exchange { _client: Some(Arc::clone(&client)), is_subscription, ..Exchange::default() };
        self.call(exchange, move |outlet| {
            client.send(Ok(message), Via { exchange: Some(outlet), caller: None, mirrored: Some(mirrored) });
            Ok(())
        })
    }

    /// Proxies route by the headers, so they must say what the body says.
    fn check_headers(&self, method: &str, params: &Object) -> Result<(), RpcError> {
        let declared = params.object("_meta");
        let missing = |key: &str| RpcError::invalid_params(format!("_meta needs {key:?}"));
        let check = |header: &str, sent: Option<&str>, meant: &str| {
            (sent == Some(meant)).then_some(()).ok_or_else(|| mirror::mismatch(header))
        };
        let version = declared.str(meta::VERSION).ok_or_else(|| missing(meta::VERSION))?;
        check(VERSION_HEADER, self.http.header(VERSION_HEADER), &version)?;
        if !Revision::parse(&version).is_some_and(Revision::is_modern) {
            return Err(Revision::unsupported(&version, self.config.settings.serve_legacy));
        }
        if !declared.get(meta::CAPABILITIES).is_some_and(Json::is_object) {
            return Err(missing(meta::CAPABILITIES));
        }
        check("Mcp-Method", self.http.header("Mcp-Method"), method)?;
        let Some(name) = mirror::name_of(method, params) else { return Ok(()) };
        check("Mcp-Name", self.http.header("Mcp-Name").and_then(mirror::decode).as_deref(), &name)
    }
}
