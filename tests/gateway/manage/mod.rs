//! Steering a gateway: the management tools, the operator's commands, pins and the audit log.

mod approvals;
mod explain;
mod log;
mod needs_approval;
mod pins;
mod tools;
mod wrap;

use crate::support::{Scratch, Value, eventually, json, merged};

const LOG: &str = "logs/toolfunnel.log.jsonl";

fn rule(id: &str, decision: &str, more: Value) -> Value {
    merged(json!({"id": id, "event": "PreToolUse", "type": "rule", "decision": decision}), more)
}

impl Scratch {
    fn logging(&self, more: Value) -> &Scratch {
        self.write("logs/log.config.json", merged(json!({"enabled": true}), more))
    }

    fn records(&self, kind: &str) -> Vec<Value> {
        let log = self.read(LOG);
        let records = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records.filter(|record| record["type"] == kind).collect()
    }

    /// Waits until the log has `count` records of `kind`.
    #[track_caller]
    fn await_records(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(kind, || Some(self.records(kind)).filter(|records| records.len() >= count))
    }
}

/// One field of each.
fn each(items: &[Value], key: &str) -> Vec<Value> {
    items.iter().map(|item| item[key].clone()).collect()
}
