//! Moving in and out: the config files of MCP clients, protecting and importing their servers, and packing a home.

pub mod clients;
pub mod connect;
pub mod import;
mod matching;
pub mod pack;
pub mod protect;
pub mod shared_gateway;
mod trial;
