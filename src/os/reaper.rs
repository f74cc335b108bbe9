//! A tiny process that ends our children if we die without doing so, even by SIGKILL.
//!
//! It takes process groups as arguments and from a pipe that only we hold, and acts when the pipe closes.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Stdio};
use std::sync::Mutex;

use crate::common::{lock, workers};

const SCRIPT: &str = r#"
trap '' HUP INT TERM
groups=" ${1+$* }"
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

struct Reaper {
    /// `None` while no reaper runs.
    pipe: Option<ChildStdin>,
    /// Given to the next reaper, if this one is killed.
    groups: BTreeSet<libc::pid_t>,
}

static REAPER: Mutex<Reaper> = Mutex::new(Reaper { pipe: None, groups: BTreeSet::new() });

/// Starts the reaper unless it runs already.
pub fn ensure() -> io::Result<()> {
    let mut reaper = lock(&REAPER);
    if reaper.pipe.is_some() {
        return Ok(());
    }
    let mut command = super::shell(SCRIPT);
    command.arg("toolfunnel-reaper").args(reaper.groups.iter().map(ToString::to_string));
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, it survives a client that kills ours.
    let mut process = super::spawn(command.process_group(0))?;
    reaper.pipe = process.stdin.take();
    // If this thread cannot start, a killed reaper is not replaced. Nothing else is lost.
    let _ = workers::thread("reaper", move || {
        let ending = process.wait();
        lock(&REAPER).pipe = None;
        // Replace it only if it was killed. One that exited would exit again, so the next child retries.
        if ending.is_ok_and(|status| status.code().is_none()) {
            let _ = ensure();
        }
    });
    Ok(())
}

pub fn watch(group: libc::pid_t) {
    let mut reaper = lock(&REAPER);
    reaper.groups.insert(group);
    reaper.tell('+', group);
}

pub fn forget(group: libc::pid_t) {
    let mut reaper = lock(&REAPER);
    reaper.groups.remove(&group);
    reaper.tell('-', group);
}

impl Reaper {
    /// A failed write loses nothing: the next reaper starts from `groups`.
    fn tell(&mut self, change: char, group: libc::pid_t) {
        let _ = self.pipe.as_mut().map(|pipe| pipe.write_all(format!("{change} {group}\n").as_bytes()));
    }
}
