//! Timestamps.

use std::cmp::Ordering;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

/// The start of a timestamp, which stands for that whole day, minute or second.
#[derive(Clone, Debug)]
pub struct Moment(String);

impl Moment {
    pub fn ago(span: Duration) -> Moment {
        Moment(iso(SystemTime::now().checked_sub(span).unwrap_or(SystemTime::UNIX_EPOCH)))
    }

    /// A timestamp within this moment is equal to it.
    pub fn compare(&self, timestamp: &str) -> Ordering {
        self.0.as_str().cmp(timestamp.get(..self.0.len()).unwrap_or(timestamp))
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Moment, &'static str> {
        let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
        let span = |(unit, seconds)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
        if let Some(seconds) = units.into_iter().find_map(span) {
            return Ok(Moment::ago(Duration::from_secs(seconds)));
        }
        let day = |days_ago: u64| Moment::ago(Duration::from_secs(days_ago * 86_400)).0[..10].to_owned();
        let text = match text {
            "today" => day(0),
            "yesterday" => day(1),
            _ => text.trim_end_matches('Z').replace(' ', "T"),
        };
        let shape = text.replace(|own: char| own.is_ascii_digit(), "0");
        let is_timestamp =
            [10, 13, 16, 19, 23].contains(&shape.len()) && "0000-00-00T00:00:00.000".starts_with(&shape);
        is_timestamp
            .then_some(Moment(text))
            .ok_or("give a time in UTC, as 2026-07-28 or 2026-07-28T14:30, or an age, as 90m, 2h or 7d")
    }
}

/// ISO 8601 in UTC, to the millisecond.
pub fn iso(time: SystemTime) -> String {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let (mut days, seconds) = (since_1970.as_secs() / 86_400, since_1970.as_secs() % 86_400);
    // Until 2100 every four years are equally long, so most of them can be skipped.
    let cycles = (days / 1461).min(32);
    days -= cycles * 1461;
    let (mut year, mut month) = (1970 + 4 * cycles, 1);
    while days >= days_in(year, month) {
        days -= days_in(year, month);
        (year, month) = if month == 12 { (year + 1, 1) } else { (year, month + 1) };
    }
    let (day, hour, minute, second) = (days + 1, seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{:03}Z", since_1970.subsec_millis())
}

fn days_in(year: u64, month: u64) -> u64 {
    match month {
        2 if year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400)) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leap_days_and_year_ends_fall_where_they_should() {
        let at = |millis| iso(SystemTime::UNIX_EPOCH + std::time::Duration::from_millis(millis));
        assert_eq!(at(0), "1970-01-01T00:00:00.000Z");
        assert_eq!(at(951_868_799_007), "2000-02-29T23:59:59.007Z");
        assert_eq!(at(1_798_761_599_999), "2026-12-31T23:59:59.999Z");
        assert_eq!(at(4_107_542_400_000), "2100-03-01T00:00:00.000Z");
    }
}
