//! What the history answers. A figure of use is null where no agent measured it.

use serde_json::Value;

use super::Victim;
use crate::text;

records! {
    /// The time that an answer covers, after rounding to whole minutes, or to hours where minutes are not kept.
    #[derive(Default)]
    pub struct Coverage {
        pub since: u64,
        pub until: u64,
        /// The latest 100 times within it of which the record is incomplete.
        pub gaps: Vec<Gap>,
    }

    #[derive(PartialEq)]
    pub struct Gap {
        pub since: u64,
        pub until: u64,
        pub why: String,
        /// The records that had to be dropped.
        pub lost_records: u64,
    }

    pub struct UsageReport {
        #[serde(flatten)]
        pub coverage: Coverage,
        /// By day if that is a grouping, and then with the largest allocation first.
        pub rows: Vec<UsageRow>,
    }

    #[derive(Default)]
    pub struct UsageRow {
        /// In UTC, as in `2024-05-01`. These five are present only if the rows are grouped by them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub day: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub user: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub queue: Option<String>,
        /// An application counts under each of its tags, or under the empty one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub tag: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name: Option<String>,
        /// Those that waited or ran in the period.
        pub apps: i64,
        pub containers: i64,
        pub allocated_mb_seconds: i64,
        pub allocated_vcore_seconds: i64,
        /// The part of the allocation whose use was measured.
        pub measured_mb_seconds: i64,
        pub used_mb_seconds: Option<i64>,
        pub used_vcore_seconds: Option<f64>,
        /// Of its largest container.
        pub peak_mb: Option<i64>,
        /// Summed over the containers that were asked for and not yet granted.
        pub wait_seconds: i64,
        pub preempted_containers: i64,
        pub preempted_mb_seconds: i64,
        /// Of the allocation, if there is a price.
        pub cost: Option<f64>,
    }

    pub struct WasteReport {
        #[serde(flatten)]
        pub coverage: Coverage,
        /// With the most unused memory first.
        pub rows: Vec<WasteRow>,
    }

    /// One kind of container of a job, over all its runs.
    #[derive(Default)]
    pub struct WasteRow {
        /// The applications' name, with `#` for dates and long numbers.
        pub name: String,
        pub user: String,
        #[serde(rename = "type")]
        pub kind: String,
        pub is_am: bool,
        pub priority: i32,
        pub runs: i64,
        /// Its size in the latest run.
        pub mb: i64,
        pub vcores: i64,
        pub peak_mb: i64,
        pub mean_mb: i64,
        pub peak_vcores: f64,
        pub mean_vcores: f64,
        pub unused_mb_seconds: i64,
        pub unused_vcore_seconds: i64,
        /// Containers of the latest size that were killed for exceeding it.
        pub memory_kills: i64,
        /// Whether it was killed so, or its peak is within a tenth of its size.
        pub near_limit: bool,
        pub suggested_mb: i64,
        pub suggested_vcores: i64,
        /// What to set for the suggested size, as `KEY=VALUE`. Empty if it is the size now.
        pub settings: Vec<String>,
    }

    /// Means over equal stretches of time.
    #[derive(Default)]
    pub struct Series {
        #[serde(flatten)]
        pub coverage: Coverage,
        pub step_millis: u64,
        /// A stretch in which nothing was held or awaited has no point.
        pub points: Vec<Point>,
    }

    pub struct Point {
        pub at: u64,
        pub allocated_mb: f64,
        pub allocated_vcores: f64,
        pub used_mb: Option<f64>,
        pub used_vcores: Option<f64>,
        pub waiting_containers: f64,
    }

    pub struct AppHistory {
        pub series: Series,
        /// Its containers, by role and size.
        pub containers: Vec<WasteRow>,
        /// The longest first.
        pub waits: Vec<PastWait>,
        /// The latest 100.
        pub preemptions: Vec<Victim>,
    }

    pub struct PastWait {
        pub reason: String,
        pub headline: String,
        pub millis: u64,
    }

    pub struct ConfDifference {
        /// Lines that start with `-` or `+`. It is empty if nothing differs.
        pub diff: String,
    }

    pub struct ConfVersion {
        pub version: i64,
        pub at: u64,
        /// Null for a start of the server, or a file that changed by itself.
        pub user: Option<String>,
        /// `start`, `refresh`, `scheduler-conf` or `rollback`.
        pub how: String,
        /// From the version before.
        pub diff: String,
    }
}

/// A column of a table of usage: its name in CSV, and its value.
pub type UsageColumn = (&'static str, fn(&UsageRow) -> Option<String>);

impl UsageRow {
    pub const GROUPINGS: [UsageColumn; 5] = [
        ("day", |it| it.day.clone()),
        ("user", |it| it.user.clone()),
        ("queue", |it| it.queue.clone()),
        ("tag", |it| it.tag.clone()),
        ("name", |it| it.name.clone()),
    ];

    pub const TITLES: [&str; 8] = [
        ">Apps",
        ">GiB-hours",
        ">Used",
        ">Peak",
        ">Vcore-hours",
        ">Mean wait",
        ">GiB-hours preempted",
        ">Cost",
    ];

    /// For people, under [`Self::TITLES`].
    pub fn cells(&self) -> [String; 8] {
        let known = |text: Option<String>| text.unwrap_or_else(|| "unknown".to_owned());
        let share =
            self.used_mb_seconds.map(|used| used as f64 * 100.0 / self.measured_mb_seconds.max(1) as f64);
        let wait =
            (self.containers > 0).then(|| text::span((self.wait_seconds * 1000 / self.containers) as u64));
        [
            text::grouped(self.apps),
            text::hours(self.allocated_mb_seconds as f64 / 1024.0),
            known(share.map(|share| format!("{share:.0}%"))),
            known(self.peak_mb.map(text::memory)),
            text::hours(self.allocated_vcore_seconds as f64),
            wait.unwrap_or_else(|| "-".to_owned()),
            text::hours(self.preempted_mb_seconds as f64 / 1024.0),
            self.cost.map_or_else(|| "-".to_owned(), |cost| format!("{cost:.2}")),
        ]
    }
}

impl UsageReport {
    pub fn groupings(&self) -> Vec<UsageColumn> {
        UsageRow::GROUPINGS
            .into_iter()
            .filter(|(_, of)| self.rows.first().is_some_and(|row| of(row).is_some()))
            .collect()
    }

    /// Unknown figures are empty. A name that a spreadsheet would take for a formula starts with an apostrophe.
    pub fn csv(&self) -> Vec<u8> {
        let fields = |row: &UsageRow| match serde_json::to_value(row) {
            Ok(Value::Object(fields)) => fields,
            _ => unreachable!("a row is a struct"),
        };
        let cell = |value: Value| match value {
            Value::Null => String::new(),
            Value::String(text)
                if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) =>
            {
                format!("'{}", text::plain(&text))
            }
            Value::String(text) => text::plain(&text),
            number => number.to_string(),
        };
        let titles = fields(self.rows.first().unwrap_or(&UsageRow::default()))
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        let rows = self
            .rows
            .iter()
            .map(|row| fields(row).into_iter().map(|(_, value)| cell(value)).collect::<Vec<_>>());
        // Quotes keep a semicolon in a name from starting a cell where spreadsheets split at those.
        let mut writer =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        [titles]
            .into_iter()
            .chain(rows)
            .try_for_each(|row| writer.write_record(row))
            .expect("rows are equally long");
        writer.into_inner().expect("memory takes every write")
    }
}

impl WasteReport {
    /// A job that has run this often recurs.
    pub const USUAL_MIN_RUNS: u32 = 2;
}

impl WasteRow {
    pub const TITLES: [&str; 7] =
        ["Role", ">Asked", ">Peak", ">Mean", ">Unused GiB-hours", ">Unused vcore-hours", ">Suggested"];

    pub fn cells(&self) -> [String; 7] {
        let size = |mb, vcores| format!("{}, {}", text::memory(mb), text::counted(vcores, "vcore"));
        let used = |mb, vcores: f64| format!("{}, {vcores:.1} vcores", text::memory(mb));
        [
            if self.is_am { "AM".to_owned() } else { format!("tasks, priority {}", self.priority) },
            size(self.mb, self.vcores),
            used(self.peak_mb, self.peak_vcores),
            used(self.mean_mb, self.mean_vcores),
            text::hours(self.unused_mb_seconds as f64 / 1024.0),
            text::hours(self.unused_vcore_seconds as f64),
            size(self.suggested_mb, self.suggested_vcores),
        ]
    }

    pub fn warning(&self) -> Option<String> {
        match self.memory_kills {
            0 => self.near_limit.then(|| "near its limit".to_owned()),
            kills => Some(format!("{} killed for memory", text::counted(kills, "container"))),
        }
    }
}

impl Coverage {
    pub fn sentence(&self) -> String {
        format!("From {} to {}.", text::moment(self.since), text::moment(self.until))
    }
}

impl Gap {
    pub fn sentence(&self) -> String {
        format!(
            "Gap of {} from {}: {}",
            text::span(self.until.saturating_sub(self.since)),
            text::moment(self.since),
            self.why
        )
    }
}
