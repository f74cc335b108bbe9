//! Moving in and out: the config files of MCP clients, importing their servers, and packing a home.

pub mod clients;
pub mod import;
pub mod pack;
