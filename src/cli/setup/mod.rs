//! The commands that set a gateway up and look after it.

mod add;
mod check;
mod connect;
mod context;
mod entries;
mod file_results;
mod import;
mod pack;
mod protect;
mod restart;
mod sandbox;
mod show;
mod status;
mod trust;

use super::shared::Command;

pub const COMMANDS: &[&Command] = &[
    &protect::PROTECT,
    &show::SHOW,
    &status::STATUS,
    &status::REFRESH,
    &restart::RESTART,
    &check::CHECK,
    &import::IMPORT,
    &connect::CONNECT,
    &connect::DISCONNECT,
    &trust::TRUST,
    &add::ADD,
    &sandbox::SANDBOX,
    &entries::REMOVE,
    &entries::ENABLE,
    &entries::DISABLE,
    &entries::HOT,
    &entries::UNHOT,
    &pack::PACK,
];
