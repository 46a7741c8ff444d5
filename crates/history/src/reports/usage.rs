//! Use over a period, in groups. The period is read as whole days, with hours and then minutes at its two ends.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use heddle_api::model::{UsageReport, UsageRow};
use heddle_api::time::iso8601;
use heddle_policy::Millis;

use super::{MAX_ROWS, Reader, Scope};
use crate::database::values;
use crate::error::{HistoryError, Outcome};
use crate::measures::{DAY, HOUR, MINUTE, Measures, floor};
use crate::retention::{APPS, MINUTES, TOTALS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Day,
    User,
    Queue,
    Tag,
    Name,
}

impl Grouping {
    pub const ALL: [Self; 5] = [Self::Day, Self::User, Self::Queue, Self::Tag, Self::Name];
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(UsageRow::GROUPINGS[*self as usize].0)
    }
}

/// The fewest stretches that make up `period`, in order, each with the span of its rows.
fn stretches(period: Range<Millis>, spans: &[Millis]) -> Vec<(Millis, Range<Millis>)> {
    let Some((&span, finer)) = spans.split_first().filter(|_| !period.is_empty()) else { return Vec::new() };
    let whole = period.start.next_multiple_of(span)..floor(period.end, span);
    if whole.is_empty() {
        return stretches(period, finer);
    }
    [
        stretches(period.start..whole.start, finer),
        vec![(span, whole.clone())],
        stretches(whole.end..period.end, finer),
    ]
    .concat()
}

impl Reader<'_> {
    pub fn usage(&mut self, period: Range<Millis>, by: &[Grouping], scope: &Scope) -> Outcome<UsageReport> {
        let has = |grouping| by.contains(&grouping);
        let is_by_job = has(Grouping::Tag) || has(Grouping::Name);
        let kept = if is_by_job { APPS } else { TOTALS }.since(self.database)?;
        let minutes = MINUTES.since(self.database)?.max(kept);
        let unit = |at: Millis| if floor(at, HOUR) < minutes { HOUR } else { MINUTE };
        let since = period.start.max(kept);
        // Nothing lies after the present, so a period that ends now may end with its day.
        let is_open = period.end + MINUTE > self.now;
        let until =
            if is_open { floor(self.now, DAY) + DAY } else { period.end.next_multiple_of(unit(period.end)) };
        let period = floor(since, unit(since))..until;

        let mut groups = BTreeMap::<[Option<String>; 5], Measures>::new();
        for (span, time) in stretches(period.clone(), &[DAY, HOUR, MINUTE]) {
            let (table, queue) = match (is_by_job, span) {
                (false, _) => ("user_usage", "queue"),
                (true, MINUTE) => ("app_usage CROSS JOIN apps", "app_usage.queue"),
                (true, _) => ("job_usage", "queue"),
            };
            let joined = if is_by_job && span == MINUTE { "AND apps.app = app_usage.app" } else { "" };
            let optional =
                [(Grouping::Day, "start / 86400000"), (Grouping::Tag, "tags"), (Grouping::Name, "name")];
            let keys: String = optional
                .iter()
                .filter(|(grouping, _)| has(*grouping))
                .map(|(_, key)| format!(", {key}"))
                .collect();
            // An application that was already there counts once: at the start of the period, or of each day.
            let first = if has(Grouping::Day) { "start = $4 OR start % 86400000 = 0" } else { "start = $4" };
            let figures = Measures::aggregates()
                .replace("SUM(apps_carried)", &format!("SUM(CASE WHEN {first} THEN apps_carried END)"));
            let sql = format!(
                "SELECT user_name, {queue}{keys}, {figures} FROM {table} WHERE span = $1 AND start >= $2 AND start < $3 {joined} \
                 GROUP BY user_name, {queue}{keys}"
            );
            for mut row in self.rows(&sql, &values![span / 1000, time.start, time.end, period.start])? {
                let (user, queue) = (row.text(), row.text());
                if !scope(&user, &queue) {
                    continue;
                }
                let day =
                    has(Grouping::Day).then(|| format!("{:.10}", iso8601(row.millis().saturating_mul(DAY))));
                let (tags, name) =
                    (has(Grouping::Tag).then(|| row.text()), has(Grouping::Name).then(|| row.text()));
                let (user, queue) =
                    (has(Grouping::User).then_some(user), has(Grouping::Queue).then_some(queue));
                let measures = Measures::read(&mut row);
                for tag in tags.as_deref().unwrap_or_default().split(',') {
                    let key = [
                        day.clone(),
                        user.clone(),
                        queue.clone(),
                        tags.as_ref().map(|_| tag.to_owned()),
                        name.clone(),
                    ];
                    *groups.entry(key).or_default() += measures;
                }
            }
            if groups.len() > MAX_ROWS / 10 {
                return Err(HistoryError::TooManyRows(MAX_ROWS / 10));
            }
        }
        let mut rows =
            Vec::from_iter(groups.into_iter().map(|(key, measures)| self.usage_row(key, &measures)));
        rows.sort_by(|a, b| a.day.cmp(&b.day).then(b.allocated_mb_seconds.cmp(&a.allocated_mb_seconds)));
        Ok(UsageReport { coverage: self.coverage(&period)?, rows })
    }

    fn usage_row(&self, [day, user, queue, tag, name]: [Option<String>; 5], sums: &Measures) -> UsageRow {
        let whole = |figure: f64| figure.round().max(0.0) as i64;
        let known = |figure: f64| sums.is_measured().then_some(figure);
        // An agent's report may come a moment before the allocation is counted.
        let counted = (sums.allocated_mb_seconds / sums.measured_mb_seconds.max(1.0)).clamp(0.0, 1.0);
        let (gib_price, vcore_price) = (self.settings.gib_hour_price, self.settings.vcore_hour_price);
        let cost = (sums.allocated_mb_seconds / 1024.0 * gib_price.unwrap_or(0.0)
            + sums.allocated_vcore_seconds * vcore_price.unwrap_or(0.0))
            / 3600.0;
        let apps = whole(
            sums.apps_carried + sums.apps_submitted + if queue.is_some() { sums.apps_moved_in } else { 0.0 },
        );
        UsageRow {
            day,
            user,
            queue,
            tag,
            name,
            apps,
            containers: whole(sums.containers),
            allocated_mb_seconds: whole(sums.allocated_mb_seconds),
            allocated_vcore_seconds: whole(sums.allocated_vcore_seconds),
            measured_mb_seconds: whole(sums.measured_mb_seconds * counted),
            used_mb_seconds: known(sums.used_mb_seconds * counted).map(whole),
            used_vcore_seconds: known((sums.used_vcore_seconds * counted * 100.0).round() / 100.0),
            peak_mb: known(sums.peak_mb).map(whole),
            wait_seconds: whole(sums.wait_seconds),
            preempted_containers: whole(sums.preempted_containers),
            preempted_mb_seconds: whole(sums.preempted_mb_seconds),
            cost: gib_price.or(vcore_price).map(|_| (cost * 1e6).round() / 1e6),
        }
    }
}
