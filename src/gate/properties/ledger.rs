//! A property of counting.

use std::num::NonZeroU32;

use crate::gate::History;
use crate::home::manifest::Limit;
use crate::wire::Json;

/// Each byte is the wait before a call. The history is saved and read again in between.
pub fn no_window_holds_more_calls_than_the_limit_and_none_waits_much_longer(input: &[u8]) {
    const WINDOW: u64 = 2000;
    let limit = Limit { calls: NonZeroU32::new(5).unwrap(), seconds: NonZeroU32::new(2).unwrap() };
    let (mut history, mut passed) = (History::default().at_time(1 << 40), Vec::new());
    for wait in input {
        let now = history.now + u64::from(*wait) * 3;
        history = Json::of(&history).decode::<History>().unwrap().at_time(now);
        let within = |window: u64| passed.iter().filter(|at| *at + window > now).count();
        if history.counted("entry", limit).1.is_some() {
            assert!(within(WINDOW + WINDOW / 200) >= 5);
        } else {
            assert!(within(WINDOW) < 5);
            history.count("entry", limit);
            passed.push(now);
        }
    }
}
