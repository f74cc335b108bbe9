//! `toolfunnel login` and `toolfunnel logout`

#[cfg(feature = "http")]
mod run;

use super::shared::{Command, Flag};

const OPEN: Flag = Flag::switch("open", "Also open the link in a browser");

pub const LOGIN: Command = Command {
    usage: "login UPSTREAM",
    summary: "Sign in to a remote upstream",
    details: "Prints a link, and waits until you have signed in there. Running gateways pick the token up.
UPSTREAM is an id, or the URL that `toolfunnel --url` is given.

Examples:
  toolfunnel login tracker
  toolfunnel login tracker --open
  toolfunnel login https://mcp.example.com/mcp",
    flags: &[&OPEN],
    run: run::login,
};

pub const LOGOUT: Command = Command {
    usage: "logout UPSTREAM",
    summary: "Sign out of a remote upstream",
    details: "Deletes its tokens, and asks their issuer to revoke them.

Example:
  toolfunnel logout tracker",
    flags: &[],
    run: run::logout,
};

#[cfg(not(feature = "http"))]
mod run {
    pub(super) use self::login as logout;

    pub(super) fn login(_: &crate::cli::shared::Args) -> crate::cli::shared::Done {
        Err(crate::common::NeedsHttp("signing in").into())
    }
}
