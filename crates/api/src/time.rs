//! Times as Hadoop writes them.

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
    let at = OffsetDateTime::UNIX_EPOCH + std::time::Duration::from_millis(at.min(LAST));
    at.format(ISO_8601).expect("a time before the year 10000 has every part of the format")
}

pub fn parse_iso8601(text: &str) -> Result<Millis, BadTime> {
    let at = OffsetDateTime::parse(text.trim(), ISO_8601).ok();
    at.and_then(|at| (at.unix_timestamp_nanos() / 1_000_000).try_into().ok())
        .ok_or_else(|| BadTime(text.to_owned()))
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
}
