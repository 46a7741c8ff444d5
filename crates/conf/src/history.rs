//! Where the history is kept, for how long, and what resources cost.

use std::fmt;

use heddle_policy::Millis;

use crate::key_stores::Authorities;
use crate::reader::ConfReader;
use crate::report::{problem, quoted};

const URL: &str = "heddle.history.url";

#[derive(Clone, PartialEq)]
pub struct HistorySettings {
    /// `None` is SQLite, in the server's own folder. It may hold a password.
    pub url: Option<String>,
    pub password_file: Option<std::path::PathBuf>,
    pub authorities: Authorities,
    pub retention: Millis,
    pub max_bytes: u64,
    pub gib_hour_price: Option<f64>,
    pub vcore_hour_price: Option<f64>,
}

impl fmt::Debug for HistorySettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HistorySettings")
    }
}

impl HistorySettings {
    /// `None` if it is turned off.
    pub(super) fn read(reader: &ConfReader) -> Option<Self> {
        let url = reader.word(URL);
        if url
            .as_ref()
            .is_some_and(|url| !url.starts_with("postgresql://") && !url.starts_with("postgres://"))
        {
            reader.error(
                URL,
                problem("This is not a URL of PostgreSQL.", "Write postgresql://USER@HOST/DATABASE."),
            );
        }
        let price = |unit: &str| {
            reader.parsed(&format!("heddle.history.price.{unit}"), |text| {
                let price = text.trim().parse().ok().filter(|price: &f64| price.is_finite() && *price >= 0.0);
                price.ok_or_else(|| {
                    problem(format!("{} is not a price.", quoted(text)), "Write a number, as in 0.005.")
                })
            })
        };
        let days: Millis = reader.at_least("heddle.history.retention-days", 1).unwrap_or(90);
        let mb: u64 = reader.at_least("heddle.history.max-size-mb", 16).unwrap_or(10_240);
        let settings = Self {
            url,
            password_file: reader.path("heddle.history.password-file"),
            authorities: reader.path("heddle.history.ca-file").map(Authorities::Pem).unwrap_or_default(),
            retention: days.saturating_mul(86_400_000),
            max_bytes: mb.saturating_mul(1 << 20),
            gib_hour_price: price("gib-hour"),
            vcore_hour_price: price("vcore-hour"),
        };
        reader.flag("heddle.history.enabled", true).then_some(settings)
    }
}
