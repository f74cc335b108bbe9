//! The part of reading a request that takes time, done before it reaches the dispatcher.

use std::collections::HashSet;
use std::sync::Arc;

use super::Via;
use super::calls::ReplyTo;
use crate::catalog::meta::{BadArguments, Inner, Meta};
use crate::common::{Slot, text};
use crate::gate::Caller;
use crate::home::settings::Settings;
use crate::wire::mirror::Headers;
use crate::wire::{Id, Object, Peer, RpcError, content, meta, scan};

/// The params that decide what runs.
const DECISIVE: [&str; 3] = ["name", "arguments", "uri"];

pub struct ClientRequest {
    pub reply_to: ReplyTo,
    pub method: String,
    /// Without the client's terms and progress token, which do not travel on as they are.
    pub params: Object,
    /// A modern request's own terms.
    pub peer: Option<Peer>,
    /// For a call of `toolfunnel_run_tool`.
    pub inner: Option<Result<Inner, BadArguments>>,
    pub caller: Option<Arc<Caller>>,
    pub mirrored: Option<Headers>,
    pub slot: Option<Slot>,
}

impl ClientRequest {
    pub fn read(
        id: Id,
        method: String,
        mut params: Object,
        Via { exchange, caller, mirrored }: Via,
        slot: Option<Slot>,
        settings: &Settings,
    ) -> Result<ClientRequest, RpcError> {
        refuse_ambiguity(&params)?;
        let (mut peer, mut progress) = (Ok(None), None);
        params.edit("_meta", |request_meta| {
            peer = Peer::take_from(request_meta, settings.serve_legacy);
            progress = request_meta.remove(meta::PROGRESS).as_ref().and_then(Id::new);
        });
        let runs_tool = method == "tools/call" && params.is("name", Meta::Run.name());
        let inner = runs_tool.then(|| Inner::read(&content::arguments(&params), settings.limits.nesting));
        let reply_to = ReplyTo { id, progress, exchange };
        Ok(ClientRequest { reply_to, method, params, peer: peer?, inner, caller, mirrored, slot })
    }
}

/// The gate and the tool must not be able to read different values.
fn refuse_ambiguity(params: &Object) -> Result<(), RpcError> {
    let mut seen = HashSet::new();
    for (key, value) in params.iter() {
        let repeated = if seen.insert(key) {
            scan::repeated_key(value.text()).map(|(key, _)| key)
        } else {
            Some(key.to_owned())
        };
        if let Some(key) = repeated {
            return Err(RpcError::invalid_params(format!(
                "the key {:?} is repeated",
                text::shorten(&key, 100)
            )));
        }
        // Routing respells this one, so the gate would not see it as it came.
        if key == "uri" && scan::has_half_surrogate(value.text()) {
            return Err(RpcError::invalid_params("the uri holds half of a surrogate pair"));
        }
        if let Some(meant) = DECISIVE.into_iter().find(|meant| text::same_but_for_case(key, meant)) {
            return Err(RpcError::invalid_params(format!("the key {key:?} must be spelt {meant:?}")));
        }
    }
    Ok(())
}
