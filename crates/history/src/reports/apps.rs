//! One application's past.

use std::sync::Arc;

use heddle_actors::cluster::{AppRecord, AppState, AttemptState, ContainerHistory, FinalStatus};
use heddle_api::model::{Amount, AppHistory, PastWait, Victim};
use heddle_policy::preemption::record::Rule;
use heddle_policy::reason::Reason;
use heddle_policy::{AppId, Millis};

use super::Reader;
use crate::container_nodes;
use crate::database::{IntoValue, Row, values};
use crate::error::Outcome;
use crate::labels::Labels;
use crate::measures::ContainerMeasures;
use crate::schema::PREEMPTIONS;

const PREEMPTIONS_SHOWN: usize = 100;

impl Reader<'_> {
    /// For an application that the server does not know, and which therefore has ended.
    pub(crate) fn app(&mut self, id: AppId) -> Outcome<Option<Arc<AppRecord>>> {
        let Some(mut row) =
            self.database.first("SELECT record, finished_at FROM apps WHERE app = $1", &values![id])?
        else {
            return Ok(None);
        };
        let Ok(mut app) = heddle_store::read_summary(id, &row.text(), &self.config.types) else {
            return Ok(None);
        };
        if !app.state.is_final() {
            (app.state, app.final_status, app.finished) =
                (AppState::Finished, FinalStatus::Undefined, Some(row.millis().max(app.details.submitted)));
            app.outcome = "The history has no record of how it ended.".into();
        }
        for attempt in app.attempts.iter_mut().filter(|attempt| !attempt.state.is_final()) {
            Arc::make_mut(attempt).state =
                if app.state == AppState::Finished { AttemptState::Finished } else { AttemptState::Failed };
        }
        Ok(Some(Arc::new(app)))
    }

    /// Empty once the minutes of that time have gone.
    pub fn containers(&mut self, app: AppId) -> Outcome<ContainerHistory> {
        let row = self.database.first("SELECT containers FROM app_nodes WHERE app = $1", &values![app])?;
        Ok(row.map(|mut row| container_nodes::read(&row.text())).unwrap_or_default())
    }

    pub fn app_history(&mut self, app: &AppRecord) -> Outcome<AppHistory> {
        let period = app.details.submitted..app.attempt().finished.max(app.finished).unwrap_or(self.now);
        let mut series =
            self.series("app_usage WHERE app", app.id.into_value(), period, |_, sums| sums.seconds)?;
        series.coverage.since = app.details.submitted;
        series.coverage.gaps.retain(|gap| gap.until > app.details.submitted);

        let (keys, labels) = ("is_am, priority, mb, vcores", Labels::of(app));
        let sql = format!(
            "SELECT {keys}, {} FROM app_containers WHERE app = $1 GROUP BY {keys}",
            ContainerMeasures::aggregates()
        );
        let names = [&labels.user, &labels.name, &labels.kind].map(|name| name.to_string());
        let rows = self.rows(&sql, &values![app.id])?;
        let containers = self.waste_rows(rows.into_iter().map(|row| (names.clone(), row)));

        let wait = |mut row: Row| {
            let (reason, millis) = (row.text(), (row.real() * 1000.0) as u64);
            let headline =
                Reason::ALL.iter().find(|it| it.code() == reason).map_or("", |it| it.headline()).to_owned();
            PastWait { reason, headline, millis }
        };
        let waits = self.rows(
            "SELECT reason, seconds FROM app_waits WHERE app = $1 ORDER BY seconds DESC",
            &values![app.id],
        )?;
        let preemptions = self.preemptions(Some(app.id), Millis::MAX, PREEMPTIONS_SHOWN)?;
        Ok(AppHistory { series, containers, waits: waits.into_iter().map(wait).collect(), preemptions })
    }

    /// Newest first. With `app`, only what it lost and what was taken for it.
    pub fn preemptions(&mut self, app: Option<AppId>, before: Millis, limit: usize) -> Outcome<Vec<Victim>> {
        let (columns, of_app) = (
            PREEMPTIONS.columns().join(", "),
            if app.is_some() { "AND (app = $3 OR for_app = $3)" } else { "" },
        );
        let sql = format!(
            "SELECT {columns} FROM preemptions WHERE killed_at < $1 {of_app} ORDER BY killed_at DESC LIMIT $2"
        );
        let parameters =
            Vec::from_iter(values![before, limit as u64].into_iter().chain(app.map(IntoValue::into_value)));
        let victim = |mut row: Row| {
            let (at, container, app, queue, node) =
                (row.millis(), row.text(), row.text(), row.text(), row.text());
            let (size, rule) =
                (Amount { mb: row.integer(), vcores: row.integer(), other: Default::default() }, row.text());
            let cause = Rule::ALL.iter().find(|it| it.code() == rule).map_or("", |it| it.cause()).to_owned();
            Victim {
                at,
                container,
                app,
                queue,
                node,
                size,
                rule,
                cause,
                for_app: row.optional_text(),
                for_queue: row.optional_text(),
                lost_millis: row.millis(),
            }
        };
        Ok(self.database.query(&sql, &parameters)?.into_iter().map(victim).collect())
    }
}
