//! What is deleted, and when. Detail goes before applications do, and they before the totals.

use heddle_conf::HistorySettings;
use heddle_policy::Millis;

use crate::database::{Database, values};
use crate::error::Outcome;
use crate::measures::{DAY, HOUR, MINUTE};
use crate::schema::TABLE_NAMES;

/// Under the cap, minutes give way to applications until this much of them is left, which lets a week be replayed.
const MINUTES_WANTED: Millis = 8 * DAY;

pub(crate) struct Tier {
    name: &'static str,
    oldest: &'static str,
    /// Each is a table, and which of its rows lie wholly before `$1`.
    deletions: &'static [(&'static str, &'static str)],
}

const OF_A_MINUTE: &str = "span = 60 AND start < $1";
const OF_AN_HOUR: &str = "span = 3600 AND start + 3600000 <= $1 AND start < $1";
const OF_A_DAY: &str = "span = 86400 AND start + 86400000 <= $1 AND start < $1";
const OF_ENDED_APPS: &str = "app IN (SELECT app FROM apps WHERE finished_at < $1)";

pub(crate) const MINUTES: Tier = Tier {
    name: "minutes",
    oldest: "SELECT MIN(start) FROM user_usage WHERE span = 60",
    deletions: &[
        ("app_usage", OF_A_MINUTE),
        ("user_usage", OF_A_MINUTE),
        ("queue_usage", OF_A_MINUTE),
        ("app_events", "written_at < $1"),
        ("app_nodes", "written_at < $1"),
    ],
};
pub(crate) const APPS: Tier = Tier {
    name: "apps",
    oldest: "SELECT MIN(start) FROM job_usage WHERE span = 86400",
    deletions: &[
        ("app_usage", OF_AN_HOUR),
        ("job_usage", OF_AN_HOUR),
        ("job_usage", OF_A_DAY),
        ("job_containers", "start + 86400000 <= $1 AND start < $1"),
        ("app_containers", OF_ENDED_APPS),
        ("app_waits", OF_ENDED_APPS),
        ("preemptions", "killed_at < $1"),
        ("apps", "finished_at < $1"),
    ],
};
pub(crate) const TOTALS: Tier = Tier {
    name: "totals",
    oldest: "SELECT MIN(start) FROM user_usage WHERE span = 86400",
    deletions: &[
        ("user_usage", OF_AN_HOUR),
        ("user_usage", OF_A_DAY),
        ("queue_usage", OF_AN_HOUR),
        ("cluster_sizes", "start + 3600000 <= $1"),
        ("gaps", "until < $1"),
        ("conf_versions", "changed_at < $1 AND version < (SELECT MAX(version) FROM conf_versions)"),
    ],
};

impl Tier {
    /// From when it is whole.
    pub(crate) fn since(&self, database: &mut dyn Database) -> Outcome<Millis> {
        Ok(database
            .first("SELECT since FROM kept WHERE tier = $1", &values![self.name])?
            .map_or(0, |mut row| row.millis()))
    }

    fn begins(&self, database: &mut dyn Database, now: Millis) -> Outcome<Millis> {
        let oldest = database.first(self.oldest, &[])?.and_then(|mut row| row.optional_integer());
        Ok(oldest.map_or(now, |oldest| oldest.max(0) as Millis).max(self.since(database)?))
    }

    fn delete_before(&self, database: &mut dyn Database, cut: Millis) -> Outcome {
        database.transaction(|database| {
            for (table, condition) in self.deletions {
                database.execute(&format!("DELETE FROM {table} WHERE {condition}"), &values![cut])?;
            }
            database.execute("UPDATE kept SET since = $1 WHERE tier = $2", &values![cut, self.name]).map(drop)
        })
    }
}

/// Takes one step, which is short so that batches are not held up. Returns whether there was one to take.
pub(crate) fn trim(database: &mut dyn Database, settings: &HistorySettings, now: Millis) -> Outcome<bool> {
    let [minutes, apps, totals] =
        [MINUTES, APPS, TOTALS].map(|tier| tier.begins(database, now).map(|begins| (tier, begins)));
    let tiers = [minutes?, apps?, totals?];
    let limit = now.saturating_sub(settings.retention);
    let (tier, begins) = tiers.iter().min_by_key(|(_, begins)| *begins).expect("there are three");
    if begins + HOUR <= limit {
        return tier.delete_before(database, (begins + HOUR).next_multiple_of(MINUTE)).map(|()| true);
    }
    if database.bytes(&TABLE_NAMES)? <= settings.max_bytes {
        return Ok(false);
    }
    let [minutes, apps, totals] = &tiers;
    let first = if minutes.1 + MINUTES_WANTED < now || minutes.1 <= apps.1 { minutes } else { apps };
    let Some((tier, begins)) =
        [first, minutes, apps, totals].into_iter().find(|(_, begins)| begins + MINUTE < now)
    else {
        return Ok(false);
    };
    let step = ((now - begins) / 20).clamp(MINUTE, HOUR);
    tier.delete_before(database, (begins + step) / MINUTE * MINUTE).map(|()| true)
}
