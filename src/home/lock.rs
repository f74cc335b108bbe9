//! Locks between processes. A process that is suspended keeps its lock, so every wait has a limit.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::os::files;

/// Far longer than an edit takes.
pub const USUAL_TIMEOUT: Duration = Duration::from_secs(8);
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// Takes the lock on `path`, which holds until the file is dropped or the process ends.
pub fn lock_file(path: &Path, timeout: Duration) -> io::Result<File> {
    path.parent().map_or(Ok(()), files::make_private_dir)?;
    let mut file = files::private().create(true).read(true).append(true).open(path)?;
    if let Err(error) = acquire(&file, File::try_lock, timeout) {
        let holder = io::read_to_string(&file).ok().and_then(|text| text.parse::<u32>().ok());
        let holder = holder.map(|pid| format!(" (process {pid})")).unwrap_or_default();
        return Err(io::Error::new(error.kind(), format!("{}: {error}{holder}", path.display())));
    }
    let _ = file.set_len(0).and_then(|()| write!(file, "{}", std::process::id()));
    Ok(file)
}

/// Repeats `attempt` until one holder has kept the lock for `timeout`. Each holder writes to the file, so a queue
/// that moves can be told from one that is stuck.
pub fn acquire(
    file: &File,
    attempt: fn(&File) -> Result<(), TryLockError>,
    timeout: Duration,
) -> io::Result<()> {
    let (mut pause, mut last_write, mut since) = (FIRST_PAUSE, None, Instant::now());
    loop {
        match attempt(file) {
            Err(TryLockError::WouldBlock) => {}
            done => return Ok(done?),
        }
        let written = Some(files::change_time(&file.metadata()?));
        if written != last_write {
            (last_write, since) = (written, Instant::now());
        } else if since.elapsed() > timeout {
            let cause = "the lock is held by a gateway or command that may be suspended; resume it or end it";
            return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
