//! What jobs hold and do not use.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use heddle_api::model::{WasteReport, WasteRow};
use heddle_policy::Millis;

use super::{Reader, Scope};
use crate::database::{Row, values};
use crate::error::Outcome;
use crate::measures::{ContainerMeasures, DAY, floor};
use crate::retention::APPS;
use crate::sizing;

/// A job's user, name and type, whether the containers are AMs, and their priority.
pub(super) type Role = (String, String, String, bool, i32);

impl Reader<'_> {
    pub fn waste(&mut self, period: Range<Millis>, min_runs: i64, scope: &Scope) -> Outcome<WasteReport> {
        let period =
            floor(period.start.max(APPS.since(self.database)?), DAY)..period.end.next_multiple_of(DAY);
        let keys = "queue, user_name, job, type, is_am, priority, mb, vcores";
        let sql = format!(
            "SELECT {keys}, {} FROM job_containers WHERE start >= $1 AND start < $2 GROUP BY {keys}",
            ContainerMeasures::aggregates()
        );
        let rows = self.rows(&sql, &values![period.start, period.end])?.into_iter().filter_map(|mut row| {
            let (queue, user) = (row.text(), row.text());
            scope(&user, &queue).then(|| ([user, row.text(), row.text()], row))
        });
        let mut rows = self.waste_rows(rows);
        rows.retain(|row| row.runs >= min_runs);
        Ok(WasteReport { coverage: self.coverage(&period)?, rows })
    }

    /// Each row comes with its user, name and type, and goes on with a role, a size and its figures.
    pub(super) fn waste_rows(&self, rows: impl Iterator<Item = ([String; 3], Row)>) -> Vec<WasteRow> {
        let mut roles = BTreeMap::<Role, BTreeMap<(i64, i64), ContainerMeasures>>::new();
        for ([user, name, kind], mut row) in rows {
            let sizes =
                roles.entry((user, name, kind, row.integer() != 0, row.integer() as i32)).or_default();
            *sizes.entry((row.integer(), row.integer())).or_default() += ContainerMeasures::read(&mut row);
        }
        let mut rows = Vec::new();
        for ((user, name, kind, is_am, priority), sizes) in roles {
            let Some((&(mb, vcores), latest)) =
                sizes.iter().max_by(|a, b| a.1.last_at.total_cmp(&b.1.last_at))
            else {
                continue;
            };
            let mut all = ContainerMeasures::default();
            sizes.values().for_each(|it| all += *it);
            let held = |of: fn(&(i64, i64)) -> i64| {
                sizes.iter().map(|(size, it)| of(size) as f64 * it.seconds).sum::<f64>()
            };
            let hundredths = |figure: f64| (figure * 100.0).round() / 100.0;
            let mut row = WasteRow {
                name,
                user,
                kind,
                is_am,
                priority,
                runs: (all.runs as i64).max(1),
                mb,
                vcores,
                peak_mb: all.peak_mb as i64,
                mean_mb: (all.used_mb_seconds / all.seconds.max(0.001)).round() as i64,
                peak_vcores: hundredths(all.peak_vcores),
                mean_vcores: hundredths(all.used_vcore_seconds / all.seconds.max(0.001)),
                unused_mb_seconds: (held(|size| size.0) - all.used_mb_seconds).max(0.0) as i64,
                unused_vcore_seconds: (held(|size| size.1) - all.used_vcore_seconds).max(0.0) as i64,
                memory_kills: latest.memory_kills as i64,
                ..WasteRow::default()
            };
            sizing::advise(&mut row, &self.config);
            rows.push(row);
        }
        rows.sort_by_key(|row| Reverse((row.unused_mb_seconds, row.unused_vcore_seconds)));
        rows
    }
}
