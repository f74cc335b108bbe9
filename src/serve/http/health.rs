//! `GET /health`: whether calls can run, how each upstream stands, and what has been called.

use super::{Host, Response};
use crate::manage::{Gateway, Wait};
use crate::wire::{Json, Object, Revision};

pub fn report(host: &Host) -> Response {
    let snapshot = match host.handle.snapshot(Wait::Nothing) {
        Ok(snapshot) => snapshot,
        Err(cause) => return Response::json(503, Object::of("ok", false).with("error", cause.to_string())),
    };
    let config = host.handle.last_config();
    let fault = config.policy_fault().map(ToString::to_string);
    let metrics = Object::of("calls", snapshot.counters.values().map(|counter| counter.calls).sum::<u64>())
        .with("errors", snapshot.counters.values().map(|counter| counter.errors).sum::<u64>())
        .with("byTool", Json::of(&snapshot.counters));
    let report = Object::of("ok", fault.is_none())
        .with_some("error", fault.as_ref())
        .with("server", config.settings.server_info())
        .with("protocolVersions", Revision::offered(config.settings.serve_legacy))
        .with("sessions", host.sessions.count())
        .with("upstreams", Json::of(&snapshot.upstreams))
        .with("metrics", metrics);
    Response::json(if fault.is_none() { 200 } else { 503 }, report)
}
