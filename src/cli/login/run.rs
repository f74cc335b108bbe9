//! What the two commands do. The small build leaves this out.

use std::process::Stdio;

use super::OPEN;
use crate::cli::args::Args;
use crate::cli::failure::Done;
use crate::cli::output;
use crate::common::Cancel;
use crate::home::expose::{Endpoint, Selection, UpstreamEntry};
use crate::home::secret::FETCH_TIMEOUT;
use crate::home::{Live, Overrides};
use crate::oauth::{Account, ONE_OFF_ID, SignIn};

pub fn login(args: &Args) -> Done {
    let (name, account) = account(args)?;
    match account.sign_in().map_err(|cause| format!("cannot sign in to {name}: {cause}"))? {
        Some(sign_in) => await_sign_in(&sign_in, &name, args.has(&OPEN)),
        None => {
            output::print(&format!("The client credentials of {name} work. Gateways get their own tokens."))
        }
    }
}

fn await_sign_in(sign_in: &SignIn, name: &str, opens_browser: bool) -> Done {
    output::print(&format!("To sign in to {name}, open this link:\n\n  {}\n\n", sign_in.url))?;
    if opens_browser {
        open_browser(&sign_in.url);
    }
    let outcome = sign_in.wait(&Cancel::never());
    outcome.map_err(|cause| format!("the sign-in to {name} failed: {cause}"))?;
    output::print(&format!("Signed in to {name}."))
}

pub fn logout(args: &Args) -> Done {
    let (name, account) = account(args)?;
    let was_signed_in = account.is_signed_in();
    if let Err(cause) = account.sign_out().map_err(|error| error.to_string())? {
        output::complain(&format!("the tokens are deleted here, and could not be revoked: {cause}"));
    }
    output::print(&if was_signed_in {
        format!("Signed out of {name}.")
    } else {
        format!("Not signed in to {name}.")
    })
}

/// The account that the operand names, and what to call it.
fn account(args: &Args) -> Result<(String, Account), String> {
    let (home, operand) = (args.home()?, &args.operands[0]);
    let (name, launch) = if operand.contains("://") {
        let entry =
            UpstreamEntry { id: ONE_OFF_ID.to_owned(), url: operand.clone(), ..UpstreamEntry::default() };
        ("the server".to_owned(), entry.launch(&home, &Default::default()))
    } else {
        let overrides = Overrides { selection: Selection::All, ..Overrides::default() };
        let config = Live::open(home.clone(), overrides, drop).last();
        config.problems.iter().for_each(|problem| output::complain(&problem.to_string()));
        let ids = config.upstreams.iter().map(|upstream| upstream.entry.id.as_str());
        let upstream = config.upstream(operand).ok_or_else(|| {
            format!("there is no upstream {operand:?}; there are: {}", ids.collect::<Vec<_>>().join(", "))
        })?;
        (operand.clone(), upstream.launch.clone())
    };
    let unusable = |cause: String| format!("{name} cannot be used: {cause}");
    let (_waiting, cancel) = Cancel::new();
    let launch = launch.map_err(|error| unusable(error.to_string()))?.fetched(&home, FETCH_TIMEOUT, &cancel);
    let Endpoint::Remote(remote) = launch.map_err(|error| unusable(error.to_string()))?.endpoint else {
        return Err(format!("{name} is a local program, which takes its credentials from its \"env\""));
    };
    let account = Account::new(&home, &remote).map_err(|error| unusable(error.to_string()))?;
    Ok((name, account))
}

/// The link is printed already, so a failure ends nothing.
fn open_browser(url: &str) {
    let browser = std::env::var("BROWSER").unwrap_or_else(|_| crate::os::LINK_OPENER.to_owned());
    let mut command = std::process::Command::new(&browser);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Err(error) = crate::os::spawn(&mut command) {
        output::complain(&format!("{browser} cannot be started: {error}"));
    }
}
