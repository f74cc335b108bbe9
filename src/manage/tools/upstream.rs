//! The management tools that are about upstreams.

use super::call::UpstreamAction;
use crate::catalog::{State, UpstreamStatus};
use crate::manage::{ConfigEditor, Snapshot, Wait, unknown};
use crate::wire::{Json, Object};

fn status_of<'a>(snapshot: &'a Snapshot, id: &str) -> Result<&'a UpstreamStatus, String> {
    let found = snapshot.upstreams.iter().find(|status| status.id == id);
    found.ok_or_else(|| unknown("upstream", id, snapshot.upstreams.iter().map(|status| status.id.as_str())))
}

pub fn status(editor: &ConfigEditor<'_>, id: Option<&str>) -> Result<Object, String> {
    let snapshot = editor.gateway.snapshot(Wait::Nothing)?;
    let statuses = match id {
        Some(id) => std::slice::from_ref(status_of(&snapshot, id)?),
        None => &snapshot.upstreams,
    };
    Ok(Object::new().with("upstreams", Json::of(statuses)))
}

/// How an upstream stands once `wait` is over.
pub fn report(
    editor: &ConfigEditor<'_>,
    id: &str,
    wait: fn(Option<String>) -> Wait,
) -> Result<Object, String> {
    let snapshot = editor.gateway.snapshot(wait(Some(id.to_owned())))?;
    let status = status_of(&snapshot, id)?;
    let mut entry = editor.upstream(id)?;
    let exposed = entry.remove("exposed");

    let promotions = snapshot.catalog.config.promotions.iter().filter(|promotion| promotion.upstream == id);
    let is_absent = |name: &&String| {
        snapshot.catalog.parsed(id).is_some_and(|parsed| parsed.tools.iter().all(|tool| tool.name != **name))
    };
    let absent: Vec<&String> = promotions.map(|promotion| &promotion.tool).filter(is_absent).collect();
    Ok(Object::new()
        .with("connected", status.state == State::Connected)
        .with("state", Json::of(&status.state))
        .with("tools", status.tools)
        .with_some("lastError", status.last_error.as_ref())
        .with("upstream", entry)
        .with_some("exposed", exposed)
        .with_some("exposedButNotOffered", (!absent.is_empty()).then(|| Json::of(&absent))))
}

pub fn set(
    checked: &ConfigEditor<'_>,
    editor: &ConfigEditor<'_>,
    id: &str,
    action: UpstreamAction,
) -> Result<Object, String> {
    let (has_ended_wrap, outcome) = match action {
        UpstreamAction::Refresh => return report(editor, id, Wait::Refreshed),
        UpstreamAction::Remove => (checked.remove_upstream(id)?, Object::new().with("removed", true)),
        UpstreamAction::Enable | UpstreamAction::Disable => (
            checked.set_upstream_enabled(id, action == UpstreamAction::Enable)?,
            report(editor, id, Wait::Started)?,
        ),
    };
    Ok(outcome.with_some("wrapCleared", has_ended_wrap.then_some(true)))
}

pub fn wrap(
    editor: &ConfigEditor<'_>,
    upstream: Option<String>,
    is_confirmed: bool,
    is_off: bool,
) -> Result<Object, String> {
    const WARNING: &str = "Under a wrap the meta-tools and the management tools are gone, until the operator runs `toolfunnel wrap --off`.";
    match (upstream, is_off) {
        (Some(_), true) => Err(r#"give "upstream" or "off", not both"#.to_owned()),
        (Some(_), false) if !is_confirmed => {
            Err(format!(r#"{WARNING} To go on, repeat the call with "confirm": true"#))
        }
        (Some(id), false) => {
            editor.wrap(&id, None).map(|()| Object::new().with("wrapping", id).with("warning", WARNING))
        }
        (None, true) => editor
            .end_wrap()
            .map(|was| Object::new().with("cleared", was.is_some()).with("was", Json::of(&was))),
        (None, false) => {
            let Snapshot { catalog, upstreams, .. } = editor.gateway.snapshot(Wait::Nothing)?;
            let ids = upstreams.iter().map(|status| &status.id);
            Ok(Object::new()
                .with("wrapping", Json::of(&catalog.config.wrapped))
                .with("upstreams", Json::from_iter(ids)))
        }
    }
}
