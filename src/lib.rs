//! An MCP gateway.
