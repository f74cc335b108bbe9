//! `toolfunnel log`

use std::io::{self, Write};
use std::time::Duration;

use crate::cli::shared::{Args, Command, Done, Failure, Flag, JSON, count, fail_if, output};
use crate::common::text;
use crate::home::{Live, Matcher, Overrides, file};
use crate::journal::{Counts, Fields, Filter, LogFile, Moment, Reader, Report, Summary};
use crate::wire::{Json, Object};

const LIMIT: Flag = Flag::value("limit", "N", "Start this many records from the end [default: 100]");
const TOOL: Flag = Flag::value("tool", "MATCHER", "Only records about these tools");
const CLIENT: Flag = Flag::value("client", "MATCHER", "Only records of these clients");
const DECISION: Flag = Flag::value("decision", "WORD", "Only the decisions that are allow, ask or deny");
const SINCE: Flag =
    Flag::value("since", "TIME", "From this time in UTC (2026-07-28T14:30) or this age (2h, 7d)");
const UNTIL: Flag = Flag::value("until", "TIME", "Up to and including this time");
const DAY: Flag = Flag::value("day", "DATE", "Only this day in UTC: a date, today or yesterday");
const SUMMARY: Flag =
    Flag::switch("summary", "Count the calls by tool and client [default: the last 24 hours]");
const FOLLOW: Flag = Flag::switch("follow", "Keep printing records as they come");
const VERIFY: Flag =
    Flag::switch("verify", "Check that no record was edited, removed or moved; exit with 1 if one was");
const ON: Flag = Flag::switch("on", "Start recording");
const OFF: Flag = Flag::switch("off", "Stop recording");

const POLL: Duration = Duration::from_millis(100);

pub const LOG: Command = Command {
    usage: "log",
    summary: "Show, filter, sum up, verify or switch the audit log",
    details: "Examples:
  toolfunnel log --on
  toolfunnel log --follow
  toolfunnel log --decision deny --since 2h
  toolfunnel log --summary --day yesterday
  toolfunnel log --verify",
    flags: &[
        &LIMIT, &TOOL, &CLIENT, &DECISION, &SINCE, &UNTIL, &DAY, &SUMMARY, &FOLLOW, &VERIFY, &ON, &OFF, &JSON,
    ],
    run,
};

fn run(args: &Args) -> Done {
    if [&SUMMARY, &FOLLOW, &VERIFY, &ON, &OFF].into_iter().filter(|flag| args.has(flag)).count() > 1 {
        return Err(args.misuse("give only one of --summary, --follow, --verify, --on and --off"));
    }
    let filter = filter(args)?;
    if !filter.is_empty() && [&VERIFY, &ON, &OFF].into_iter().any(|flag| args.has(flag)) {
        return Err(args.misuse("--verify, --on and --off take no filter"));
    }
    if args.has(&ON) || args.has(&OFF) {
        let config = args.editor()?.set_log(&Object::of("enabled", args.has(&ON)))?;
        let recording = format!("Recording to {}", args.home()?.path(&config.path).display());
        return output::print(if config.enabled { &recording } else { "The log is off." });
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
    let unreadable = |error: io::Error| Failure::from(format!("{}: {error}", log.path().display()));
    if args.has(&VERIFY) {
        return verdict(&log.verify().map_err(unreadable)?, args.has(&JSON));
    }
    if args.has(&SUMMARY) {
        let mut summary = Summary::default();
        for_each_match(&log, &filter, |record| summary.add(record)).map_err(unreadable)?;
        return print_summary(&summary, args.has(&JSON));
    }
    match show(args, &log, &filter, limit) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        shown => shown.map_err(unreadable),
    }
}

fn filter(args: &Args) -> Result<Filter, Failure> {
    let matcher = |flag| {
        let matcher = args.text(flag).map(|source| Matcher::try_from(Some(source)));
        matcher.transpose().map_err(|cause| args.misuse(cause))
    };
    let decision = args.text(&DECISION);
    if decision.as_deref().is_some_and(|word| !["allow", "ask", "deny"].contains(&word)) {
        return Err(args.misuse("--decision takes allow, ask or deny"));
    }
    let day: Option<Moment> = args.value(&DAY)?;
    let (since, until) = (args.value(&SINCE)?.or(day.clone()), args.value(&UNTIL)?.or(day));
    let last_day = (args.has(&SUMMARY) && until.is_none()).then(|| Moment::ago(Duration::from_hours(24)));
    let (tool, client) = (matcher(&TOOL)?, matcher(&CLIENT)?);
    Ok(Filter { tool, client, decision, since: since.or(last_day), until })
}

fn for_each_match(log: &LogFile, filter: &Filter, mut visit: impl FnMut(&Fields<'_>)) -> io::Result<()> {
    let mut reader = Reader::open(log.clone(), usize::MAX)?;
    while let Some(line) = reader.next_line()? {
        Fields::of(&line).iter().filter(|record| filter.takes(record)).for_each(&mut visit);
    }
    Ok(())
}

/// With a filter, the log is read twice: to count the matches, and to print the last of them. Memory stays flat.
fn show(args: &Args, log: &LogFile, filter: &Filter, limit: usize) -> io::Result<()> {
    let mut matches: usize = 0;
    if !filter.is_empty() {
        for_each_match(log, filter, |_| matches += 1)?;
    }
    let mut to_skip = matches.saturating_sub(limit);
    let mut reader = Reader::open(log.clone(), if filter.is_empty() { limit } else { usize::MAX })?;
    let is_wanted =
        |line: &str| filter.is_empty() || Fields::of(line).is_some_and(|record| filter.takes(&record));
    loop {
        match reader.next_line()? {
            Some(line) if !is_wanted(&line) => {}
            Some(_) if to_skip > 0 => to_skip -= 1,
            // What is made visible becomes a JSON escape, so a record stays the same JSON.
            Some(line) if args.has(&JSON) => writeln!(io::stdout(), "{}", text::visible(&line))?,
            Some(line) => writeln!(io::stdout(), "{}", text::visible(&readable(line)))?,
            None if args.has(&FOLLOW) => std::thread::sleep(POLL),
            None => return Ok(()),
        }
    }
}

fn print_summary(summary: &Summary, as_json: bool) -> Done {
    if as_json {
        return output::line(Json::of(summary).text());
    }
    let row = |name: String, Counts { allow, ask, deny, failed }: &Counts| {
        [name, allow.to_string(), ask.to_string(), deny.to_string(), failed.to_string()]
    };
    let mut rows = vec![["", "allow", "ask", "deny", "failed"].map(str::to_owned)];
    for (noun, counts) in [("tool", &summary.tools), ("client", &summary.clients)] {
        rows.extend(counts.iter().map(|(name, counts)| row(format!("{noun} {name}"), counts)));
    }
    rows.push(row("all".to_owned(), &summary.total));
    output::table(rows)?;
    if summary.lost > 0 {
        output::complain(format!("{} records could not be written, and are not counted", summary.lost));
    }
    Ok(())
}

/// `TIME TYPE key=value…`
fn readable(line: String) -> String {
    let Ok(mut record) = serde_json::from_str::<Object>(&line) else { return line };
    let caller = record.object("caller");
    let [time, kind, ..] = ["ts", "type", "seq", "prev", "hash", "caller"]
        .map(|key| record.remove(key).as_ref().map(plain).unwrap_or_default());
    for key in ["front", "subject", "client", "project"] {
        record = record.with_some(if key == "front" { "from" } else { key }, caller.get(key));
    }
    let fields = record.iter().filter(|(_, value)| !value.is_null());
    fields.fold(format!("{time} {kind:8}"), |line, (key, value)| line + &format!(" {key}={}", plain(value)))
}

/// A string without its quotes, where it could not pass for more than one value.
fn plain(value: &Json) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.:/".contains(letter);
    let word = value.as_str().filter(|text| !text.is_empty() && text.chars().all(is_plain));
    word.map_or_else(|| value.to_string(), Into::into)
}

fn verdict(report: &Report, as_json: bool) -> Done {
    let (records, seq, hash) = (count(report.records, "record"), report.head.seq, &report.head.hash);
    let summary = match report.records {
        _ if !report.faults.is_empty() => "The log does not verify.".to_owned(),
        0 => "The log has no records.".to_owned(),
        _ => format!("The log verifies: {records}, up to number {seq} with the hash {hash}"),
    };
    let lines = [&report.faults[..], &report.remarks, &[summary]].concat();
    if as_json { output::json(report) } else { output::print(lines.join("\n")) }?;
    fail_if(!report.faults.is_empty())
}
