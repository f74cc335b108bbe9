//! Moving in from a client config, and daily use of the CLI.
