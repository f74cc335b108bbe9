//! What the two commands do. The small build leaves this out.

use std::fmt::Display;
use std::process::Stdio;

use super::OPEN;
use crate::cli::shared::{Args, Done, Failure, output};
use crate::common::Cancel;
use crate::home::expose::{Endpoint, Selection, UpstreamEntry};
use crate::home::secret::FETCH_TIMEOUT;
use crate::home::{Live, Overrides};
use crate::oauth::{Account, ONE_OFF_ID};

pub fn login(args: &Args) -> Done {
    let (name, account) = account(args)?;
    let Some(sign_in) = account.sign_in().map_err(|cause| format!("cannot sign in to {name}: {cause}"))?
    else {
        return output::print(format!(
            "The client credentials of {name} work. Gateways get their own tokens."
        ));
    };
    output::print(format!("To sign in to {name}, open this link:\n\n  {}\n\n", sign_in.url))?;
    if args.has(&OPEN) {
        open_browser(&sign_in.url);
    }
    sign_in.wait(&Cancel::never()).map_err(|cause| format!("the sign-in to {name} failed: {cause}"))?;
    output::print(format!("Signed in to {name}."))
}

pub fn logout(args: &Args) -> Done {
    let (name, account) = account(args)?;
    let outcome = if account.is_signed_in() { "Signed out of" } else { "Not signed in to" };
    if let Err(cause) = account.sign_out().map_err(|error| error.to_string())? {
        output::complain(format!("the tokens are deleted here, and could not be revoked: {cause}"));
    }
    output::print(format!("{outcome} {name}."))
}

/// The account that the operand names, and what to call it.
fn account(args: &Args) -> Result<(&str, Account), Failure> {
    let (home, operand) = (args.home()?, &args.operands[0]);
    let (name, launch) = if operand.contains("://") {
        let entry = UpstreamEntry { id: ONE_OFF_ID.into(), url: operand.into(), ..UpstreamEntry::default() };
        ("the server", entry.launch(&home, &Default::default()))
    } else {
        let overrides = Overrides { selection: Selection::All, ..Overrides::default() };
        let config = Live::open(home.clone(), overrides, drop).last();
        config.problems.iter().for_each(output::complain);
        let ids = Vec::from_iter(config.upstreams.iter().map(|upstream| &*upstream.entry.id)).join(", ");
        let unknown = format!("there is no upstream {operand:?}; there are: {ids}");
        (operand.as_str(), config.upstream(operand).ok_or(unknown)?.launch.clone())
    };
    let unusable = |cause: &dyn Display| format!("{name} cannot be used: {cause}");
    let launch = launch.map_err(|cause| unusable(&cause))?.fetched(&home, FETCH_TIMEOUT, &Cancel::never());
    let Endpoint::Remote(remote) = launch.map_err(|cause| unusable(&cause))?.endpoint else {
        return Err(format!("{name} is a local program, which takes its credentials from its \"env\"").into());
    };
    Ok((name, Account::new(&home, &remote).map_err(|cause| unusable(&cause))?))
}

/// The link is printed already, so a failure ends nothing.
fn open_browser(url: &str) {
    let browser = std::env::var("BROWSER").unwrap_or_else(|_| crate::os::LINK_OPENER.to_owned());
    let mut command = std::process::Command::new(&browser);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Err(error) = crate::os::spawn(&mut command) {
        output::complain(format!("{browser} cannot be started: {error}"));
    }
}
