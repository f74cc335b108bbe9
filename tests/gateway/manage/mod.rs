//! Steering a gateway: the management tools, the operator's commands, pins and the audit log.

mod explain;
mod wrap;
