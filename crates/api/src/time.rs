//! Times as Hadoop writes them, and periods as people give them.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use heddle_policy::Millis;
use time::OffsetDateTime;
use time::format_description::BorrowedFormatItem;
use time::macros::format_description;

#[derive(Debug, thiserror::Error)]
#[error("The expiry time {0:.100} does not look like 2024-05-01T12:00:00.000+0000.")]
pub struct BadTime(String);

const ISO_8601: &[BorrowedFormatItem<'_>] = format_description!(
    "[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:3][offset_hour sign:mandatory][offset_minute]"
);

/// A time as Hadoop writes the end of a lifetime: `2024-05-01T12:00:00.000+0000`.
pub fn iso8601(at: Millis) -> String {
    const LAST: Millis = 253_402_300_799_999;
    let at = OffsetDateTime::UNIX_EPOCH + Duration::from_millis(at.min(LAST));
    at.format(ISO_8601).expect("a time before the year 10000 has every part of the format")
}

pub fn parse_iso8601(text: &str) -> Result<Millis, BadTime> {
    let at = OffsetDateTime::parse(text.trim(), ISO_8601).ok();
    at.and_then(|at| (at.unix_timestamp_nanos() / 1_000_000).try_into().ok())
        .ok_or_else(|| BadTime(text.to_owned()))
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPeriod {
    #[error(
        "{0} {1:.100?} is neither a time ago, such as 30d or 12h, nor a time in UTC, such as 2024-05-01 or 2024-05-01T20:00."
    )]
    Time(&'static str, String),
    #[error("since {0:.100} is not before until, or is in the future. Give an earlier one.")]
    Empty(String),
}

/// Without `until` it ends now.
pub fn period(since: &str, until: Option<&str>, now: Millis) -> Result<Range<Millis>, BadPeriod> {
    let moment = |name, given: &str| {
        let text = given.trim().to_uppercase();
        let text = text.trim_end_matches('Z');
        // A small `m` is minutes, and so is a capital: people do not mean months by it.
        let ago = humantime::parse_duration(&text.to_lowercase())
            .ok()
            .filter(|_| !text.ends_with(|it: char| it.is_ascii_digit()));
        let whole = format!("{text}{}", "0000-00-00T00:00:00".get(text.len().max(10)..).unwrap_or_default());
        let at = || humantime::parse_rfc3339_weak(&whole).ok()?.duration_since(UNIX_EPOCH).ok().map(millis);
        ago.map(|ago| now.saturating_sub(millis(ago)))
            .or_else(at)
            .ok_or_else(|| BadPeriod::Time(name, given.to_owned()))
    };
    let period = moment("since", since)?..until.map_or(Ok(now), |text| moment("until", text))?.min(now);
    if period.is_empty() { Err(BadPeriod::Empty(since.to_owned())) } else { Ok(period) }
}

fn millis(span: Duration) -> Millis {
    span.as_millis().try_into().unwrap_or(Millis::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_time_is_read_in_any_zone_and_written_in_utc() {
        let at = parse_iso8601("2024-05-01T05:00:00.250-0700").unwrap();
        assert_eq!(at, 1_714_564_800_250);
        assert_eq!(iso8601(at), "2024-05-01T12:00:00.250+0000");
        assert_eq!(iso8601(Millis::MAX), "9999-12-31T23:59:59.999+0000");
        assert!(parse_iso8601("tomorrow").is_err());
    }

    #[test]
    fn a_period_is_given_by_times_ago_or_by_dates_and_a_wrong_one_is_named() {
        const DAY: Millis = 86_400_000;
        assert_eq!(period(" 2D ", Some("90m"), 3 * DAY), Ok(DAY..3 * DAY - 5_400_000));
        assert_eq!(period("1970-01-02", Some("1970-01-02 06:00"), 3 * DAY), Ok(DAY..DAY + DAY / 4));
        assert_eq!(period("1970-01-02t00:00:01z", Some("2100-01-01"), 3 * DAY), Ok(DAY + 1000..3 * DAY));
        for wrong in ["30", "", "-1d", "1970-13-01", "yesterday", "1970-01-0é"] {
            assert_eq!(period(wrong, None, DAY), Err(BadPeriod::Time("since", wrong.into())));
        }
        assert_eq!(period("1h", Some("2h"), DAY), Err(BadPeriod::Empty("1h".into())));
    }
}
