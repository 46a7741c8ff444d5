//! The tables, their migrations, and how a row is added to what a table already holds.

use crate::database::{Database, Value, values};
use crate::error::{HistoryError, Outcome};
use crate::measures::{ContainerMeasures, Measures};

/// The one at position N leads from version N to the next.
const MIGRATIONS: [&str; 1] = [include_str!("1.sql")];
pub(crate) const VERSION: i64 = MIGRATIONS.len() as i64;

/// Those that grow.
pub(crate) const TABLE_NAMES: [&str; 12] = [
    APPS.name,
    APP_USAGE.name,
    USER_USAGE.name,
    JOB_USAGE.name,
    QUEUE_USAGE.name,
    APP_CONTAINERS.name,
    JOB_CONTAINERS.name,
    APP_WAITS.name,
    APP_EVENTS.name,
    APP_NODES.name,
    PREEMPTIONS.name,
    CONF_VERSIONS.name,
];

pub(crate) fn version(database: &mut dyn Database) -> Outcome<i64> {
    match database.first("SELECT MAX(version) FROM schema_versions", &[])?.map_or(0, |mut row| row.integer())
    {
        found if found > VERSION => Err(HistoryError::Newer { found, known: VERSION }),
        known => Ok(known),
    }
}

pub(crate) fn migrate(database: &mut dyn Database) -> Outcome {
    database.script("CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY)")?;
    let done = version(database)?;
    (1_i64..).zip(MIGRATIONS).filter(|&(number, _)| number > done).try_for_each(|(number, script)| {
        database.transaction(|database| {
            database.execute("INSERT INTO schema_versions VALUES ($1)", &values![number])?;
            database.script(&database.translate(script))
        })
    })
}

type Columns = &'static [&'static str];

/// A row's values are in this order.
pub(crate) struct Table {
    pub name: &'static str,
    /// Empty if every row is a new one.
    keys: Columns,
    latest: Columns,
    sums: Columns,
    maxima: Columns,
}

const fn plain(name: &'static str, keys: Columns, latest: Columns) -> Table {
    Table { name, keys, latest, sums: &[], maxima: &[] }
}

const fn of_usage(name: &'static str, keys: Columns) -> Table {
    Table { name, keys, latest: &[], sums: Measures::SUMS, maxima: Measures::MAXIMA }
}

const fn of_containers(name: &'static str, keys: Columns) -> Table {
    Table { name, keys, latest: &[], sums: ContainerMeasures::SUMS, maxima: ContainerMeasures::MAXIMA }
}

pub(crate) const APPS: Table = plain(
    "apps",
    &["app"],
    &[
        "user_name",
        "queue",
        "name",
        "type",
        "tags",
        "state",
        "final_status",
        "submitted_at",
        "finished_at",
        "record",
    ],
);
pub(crate) const APP_USAGE: Table = of_usage("app_usage", &["span", "start", "app", "queue"]);
pub(crate) const USER_USAGE: Table = of_usage("user_usage", &["span", "start", "user_name", "queue"]);
pub(crate) const JOB_USAGE: Table =
    of_usage("job_usage", &["span", "start", "user_name", "queue", "name", "tags"]);
pub(crate) const QUEUE_USAGE: Table = of_usage("queue_usage", &["span", "start", "queue"]);
pub(crate) const APP_CONTAINERS: Table =
    of_containers("app_containers", &["app", "is_am", "priority", "mb", "vcores"]);
pub(crate) const JOB_CONTAINERS: Table = of_containers(
    "job_containers",
    &["start", "user_name", "queue", "job", "type", "is_am", "priority", "mb", "vcores"],
);
pub(crate) const APP_WAITS: Table =
    Table { sums: &["seconds"], ..plain("app_waits", &["app", "reason"], &[]) };
pub(crate) const APP_EVENTS: Table = plain("app_events", &[], &["written_at", "app", "events"]);
pub(crate) const APP_NODES: Table = plain("app_nodes", &["app"], &["written_at", "containers"]);
pub(crate) const PREEMPTIONS: Table = plain(
    "preemptions",
    &[],
    &[
        "killed_at",
        "container",
        "app",
        "queue",
        "node",
        "mb",
        "vcores",
        "rule",
        "for_app",
        "for_queue",
        "lost_millis",
    ],
);
pub(crate) const CLUSTER_SIZES: Table =
    Table { maxima: &["nodes", "mb", "vcores"], ..plain("cluster_sizes", &["start"], &[]) };
pub(crate) const GAPS: Table = plain("gaps", &[], &["since", "until", "why", "lost_records"]);
pub(crate) const CONF_VERSIONS: Table =
    plain("conf_versions", &[], &["version", "changed_at", "user_name", "how", "diff", "settings"]);

impl Table {
    pub(crate) fn columns(&self) -> Vec<&'static str> {
        [self.keys, self.latest, self.sums, self.maxima].concat()
    }

    fn statement(&self, rows: usize) -> String {
        let (name, columns) = (self.name, self.columns());
        let row = |row: usize| {
            Vec::from_iter((1..=columns.len()).map(|at| format!("${}", row * columns.len() + at))).join(",")
        };
        let insert = format!(
            "INSERT INTO {name} ({}) VALUES ({})",
            columns.join(","),
            Vec::from_iter((0..rows).map(row)).join("),(")
        );
        if self.keys.is_empty() {
            return insert;
        }
        let latest = self.latest.iter().map(|it| format!("{it} = excluded.{it}"));
        let sums = self.sums.iter().map(|it| format!("{it} = {name}.{it} + excluded.{it}"));
        let maxima = self.maxima.iter().map(|it| {
            format!("{it} = CASE WHEN excluded.{it} > {name}.{it} THEN excluded.{it} ELSE {name}.{it} END")
        });
        let changes = Vec::from_iter(latest.chain(sums).chain(maxima)).join(",");
        format!("{insert} ON CONFLICT ({}) DO UPDATE SET {changes}", self.keys.join(","))
    }

    /// No two of `rows` may have the same key.
    pub(crate) fn add(
        &self,
        database: &mut dyn Database,
        rows: impl IntoIterator<Item = Vec<Value>>,
    ) -> Outcome {
        let (mut rows, mut statement) = (Vec::from_iter(rows), (0, String::new()));
        while !rows.is_empty() {
            // Powers of two keep the number of different statements small.
            let count = database.rows_at_once().min(1 << rows.len().ilog2());
            if statement.0 != count {
                statement = (count, self.statement(count));
            }
            database.execute(&statement.1, &Vec::from_iter(rows.drain(rows.len() - count..).flatten()))?;
        }
        Ok(())
    }
}
