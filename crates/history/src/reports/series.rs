//! A queue's or an application's use over time, for charts.

use std::ops::Range;

use heddle_api::model::{Point, Series};
use heddle_policy::Millis;

use super::Reader;
use crate::database::{Row, Value, values};
use crate::error::Outcome;
use crate::labels::queue_label;
use crate::measures::{DAY, HOUR, MINUTE, Measures, floor};
use crate::retention::MINUTES;

const MAX_POINTS: Millis = 150;
const STEPS: [Millis; 7] = [MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY];

impl Reader<'_> {
    /// Descendants are included.
    pub fn queue_series(&mut self, path: &str, period: Range<Millis>) -> Outcome<Series> {
        let now = self.now;
        let seconds =
            |time: Range<Millis>, _: &Measures| time.end.min(now).saturating_sub(time.start) as f64 / 1000.0;
        self.series("queue_usage WHERE queue", Value::Text(queue_label(path).to_string()), period, seconds)
    }

    /// `seconds` says what time a point's figures are the mean of.
    pub(super) fn series(
        &mut self,
        source: &str,
        subject: Value,
        period: Range<Millis>,
        seconds: impl Fn(Range<Millis>, &Measures) -> f64,
    ) -> Outcome<Series> {
        let finest = if period.start < MINUTES.since(self.database)? { HOUR } else { MINUTE };
        let least = (period.end.saturating_sub(period.start) / MAX_POINTS).max(finest);
        let step = STEPS.into_iter().find(|&step| step >= least).unwrap_or(least.next_multiple_of(DAY));
        let (span, period) = (if step < HOUR { MINUTE } else { HOUR }, floor(period.start, step)..period.end);
        // Naming each start lets the key find one queue's rows without passing those of the others.
        let sql = format!(
            "WITH RECURSIVE starts (at) AS (SELECT CAST($3 AS BIGINT) UNION ALL SELECT at + {span} FROM starts WHERE at + {span} <= $4) \
             SELECT start / {step}, {} FROM starts CROSS JOIN {source} = $1 AND span = $2 AND start = at GROUP BY 1 ORDER BY 1",
            Measures::aggregates()
        );
        let first = period.start.max(floor(self.now.saturating_sub(self.settings.retention + DAY), span));
        let parameters = [vec![subject], values![span / 1000, first, period.end]].concat();
        let point = |mut row: Row| {
            let (at, sums) = (row.millis() * step, Measures::read(&mut row));
            let mean =
                |sum: f64| (sum.max(0.0) / seconds(at..at + step, &sums).max(1.0) * 100.0).round() / 100.0;
            Point {
                at,
                allocated_mb: mean(sums.allocated_mb_seconds),
                allocated_vcores: mean(sums.allocated_vcore_seconds),
                used_mb: sums.is_measured().then(|| mean(sums.used_mb_seconds)),
                used_vcores: sums.is_measured().then(|| mean(sums.used_vcore_seconds)),
                waiting_containers: mean(sums.wait_seconds),
            }
        };
        let points = self.database.query(&sql, &parameters)?.into_iter().map(point).collect();
        Ok(Series { coverage: self.coverage(&period)?, step_millis: step, points })
    }
}
