//! A tiny process that ends our children if we die without doing so, even by SIGKILL.
//!
//! It reads process groups from a pipe that only we hold, and acts when the pipe closes.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use crate::common::lock;

const SCRIPT: &str = r#"
trap '' HUP INT TERM
groups=' '
while read -r change group; do
  case $change$groups in
    +*) groups="$groups$group " ;;
    -*" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
[ "$groups" = ' ' ] && exit
for signal in TERM KILL; do
  sleep 1
  for group in $groups; do kill -s $signal -- -$group; done
done
"#;

static REAPER: Mutex<Option<Child>> = Mutex::new(None);

/// Starts the reaper unless it runs already.
pub fn ensure() -> io::Result<()> {
    let mut reaper = lock(&REAPER);
    if reaper.is_none() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, "toolfunnel-reaper"]).env_clear().env("PATH", "/usr/bin:/bin");
        command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it survives a client that kills ours.
        *reaper = Some(command.process_group(0).spawn()?);
    }
    Ok(())
}

pub fn watch(group: libc::pid_t) {
    tell('+', group);
}

pub fn forget(group: libc::pid_t) {
    tell('-', group);
}

fn tell(change: char, group: libc::pid_t) {
    let mut reaper = lock(&REAPER);
    let pipe = reaper.as_mut().and_then(|reaper| reaper.stdin.as_mut());
    if pipe.is_some_and(|pipe| pipe.write_all(format!("{change} {group}\n").as_bytes()).is_err()) {
        // Someone killed it. The next child gets a new one.
        let _ = reaper.take().map(|mut dead| dead.wait());
    }
}
