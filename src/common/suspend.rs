//! Deadlines that pass while the process is suspended, as by Ctrl-Z or a debugger.

use std::time::{Duration, Instant};

/// A wait that ends this long after its deadline was not running at the time.
const LATE: Duration = Duration::from_millis(20);
const EXTENSION: Duration = Duration::from_secs(1);

/// A new deadline, if a wait for `deadline` ended only `now`. An answer may have come in time, and our other
/// threads need a moment to read it.
pub fn extension(deadline: Instant, now: Instant) -> Option<Instant> {
    (now > deadline + LATE).then(|| now + EXTENSION)
}
