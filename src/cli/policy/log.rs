//! `toolfunnel log`

use std::io::{self, Write};
use std::time::Duration;

use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure};
use crate::cli::output;
use crate::cli::output::count;
use crate::cli::shared::JSON;
use crate::common::text;
use crate::home::{Live, Overrides, file};
use crate::journal::{LogFile, Reader, Report};
use crate::wire::{Json, Object};

const LIMIT: Flag = Flag::value("limit", "N", "Start this many records from the end [default: 100]");
const FOLLOW: Flag = Flag::switch("follow", "Keep printing records as they come");
const VERIFY: Flag =
    Flag::switch("verify", "Check that no record was edited, removed or moved; exit with 1 if one was");
const ON: Flag = Flag::switch("on", "Start recording");
const OFF: Flag = Flag::switch("off", "Stop recording");

const POLL: Duration = Duration::from_millis(100);

pub const LOG: Command = Command {
    name: "log",
    operands: "",
    operand_count: 0..=0,
    summary: "Show, follow, verify or switch the audit log",
    details: "Examples:
  toolfunnel log --on
  toolfunnel log --follow
  toolfunnel log --json --limit 10000 | jq 'select(.decision == \"deny\")'
  toolfunnel log --verify",
    flags: &[&LIMIT, &FOLLOW, &VERIFY, &ON, &OFF, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    if [&FOLLOW, &VERIFY, &ON, &OFF].into_iter().filter(|flag| args.has(flag)).count() > 1 {
        return Err(args.misuse("give only one of --follow, --verify, --on and --off").into());
    }
    if args.has(&ON) || args.has(&OFF) {
        return switch(args);
    }
    let (limit, home) = (args.value(&LIMIT)?.unwrap_or(100), args.home()?);
    let config = Live::open(home.clone(), Overrides::default(), drop).last();
    if let Some(problem) = config.problems.iter().find(|problem| problem.path == home.path(file::LOG)) {
        return Err(problem.to_string().into());
    }
    if !config.log.enabled {
        output::complain("the log is off; `toolfunnel log --on` starts it");
    }
    let log = LogFile::new(&home, &config.log);
    let unreadable = |error: io::Error| Failure::Error(format!("{}: {error}", log.path().display()));
    if args.has(&VERIFY) {
        return verdict(&log.verify().map_err(unreadable)?, args.has(&JSON));
    }
    match show(args, log.clone(), limit) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        shown => shown.map_err(unreadable),
    }
}

fn switch(args: &Args) -> Done {
    args.with_editor(|editor| {
        let config = editor.set_log(&Object::new().with("enabled", args.has(&ON)))?;
        let path = editor.home.path(&config.path);
        output::print(&if config.enabled {
            format!("Recording to {}", path.display())
        } else {
            "The log is off.".to_owned()
        })
    })
}

fn show(args: &Args, log: LogFile, limit: usize) -> io::Result<()> {
    let mut reader = Reader::open(log, limit)?;
    loop {
        match reader.next_line()? {
            // What is made visible becomes a JSON escape, so a record stays the same JSON.
            Some(line) if args.has(&JSON) => writeln!(io::stdout(), "{}", text::visible(&line))?,
            Some(line) => writeln!(io::stdout(), "{}", text::visible(&readable(line)))?,
            None if args.has(&FOLLOW) => std::thread::sleep(POLL),
            None => return Ok(()),
        }
    }
}

/// `TIME TYPE key=value…`
fn readable(line: String) -> String {
    let Ok(mut record) = serde_json::from_str::<Object>(&line) else { return line };
    let caller = record.object("caller");
    let [time, kind, ..] = ["ts", "type", "seq", "prev", "hash", "caller"]
        .map(|key| record.remove(key).as_ref().map(plain).unwrap_or_default());
    let record = record.with_some("from", caller.get("front")).with_some("subject", caller.get("subject"));
    let fields = record
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| format!(" {key}={}", plain(value)));
    format!("{time} {kind:8}{}", fields.collect::<String>())
}

/// A string without its quotes, where it could not pass for more than one value.
fn plain(value: &Json) -> String {
    let is_word = |text: &str| {
        !text.is_empty() && text.chars().all(|own| own.is_ascii_alphanumeric() || "_-.:/".contains(own))
    };
    value.as_str().filter(|text| is_word(text)).map_or_else(|| value.to_string(), Into::into)
}

fn verdict(report: &Report, as_json: bool) -> Done {
    let summary = match report.records {
        _ if !report.faults.is_empty() => "The log does not verify.".to_owned(),
        0 => "The log has no records.".to_owned(),
        records => format!(
            "The log verifies: {}, up to number {} with the hash {}",
            count(records, "record"),
            report.head.seq,
            report.head.hash
        ),
    };
    let lines = [&report.faults[..], &report.remarks, &[summary]].concat();
    output::print(&if as_json { Json::of(report).to_string() } else { lines.join("\n") })?;
    if report.faults.is_empty() { Ok(()) } else { Err(Failure::Reported) }
}
