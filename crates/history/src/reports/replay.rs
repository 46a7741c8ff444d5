//! A period's work as the records of a trace, one application after another.

use std::ops::Range;

use heddle_actors::cluster::AppRecord;
use heddle_api::model::Amount;
use heddle_api::text::{counted, moment};
use heddle_policy::config::ResourceTypes;
use heddle_policy::lifecycle::app::activity::{ContainerNumber, Step, steps};
use heddle_policy::{Millis, Resources};
use heddle_simulate::trace::{self, Record, VERSION};
use rustc_hash::FxHashMap;

use super::waste::Role;
use super::{Reader, Scope};
use crate::database::values;
use crate::error::Outcome;
use crate::labels::Labels;
use crate::measures::{HOUR, floor};
use crate::retention::{APPS, MINUTES};

const APPS_AT_ONCE: usize = 500;

/// How far the reading has come.
pub struct ReplayCursor {
    period: Range<Millis>,
    /// The suggested MiB and vcores.
    sizes: FxHashMap<Role, (i64, i64)>,
    /// The end and id of the last application. Those that have not ended come last.
    after: (i64, String),
    is_past_ended: bool,
    is_done: bool,
    estimates: Vec<String>,
    resized: usize,
    begun_earlier: usize,
    unfinished: usize,
    unrecorded: usize,
}

impl Reader<'_> {
    /// `nodes` has a record for each node that runs now. The lines that it returns come first.
    pub fn begin_replay(
        &mut self,
        period: Range<Millis>,
        suggested: bool,
        mut nodes: Vec<Record>,
    ) -> Outcome<(ReplayCursor, Vec<u8>)> {
        let (kept, mut estimates) =
            (MINUTES.since(self.database)?.max(APPS.since(self.database)?), Vec::new());
        if kept > period.start {
            estimates.push(format!("The history can replay only from {}.", moment(kept)));
        }
        let period = period.start.max(kept)..period.end;
        estimates.extend(self.coverage(&period)?.gaps.iter().take(3).map(|gap| gap.sentence()));

        let sql = "SELECT nodes, mb, vcores FROM cluster_sizes WHERE start >= $1 AND start < $2 ORDER BY mb DESC LIMIT 1";
        let largest = self.database.first(sql, &values![floor(period.start, HOUR), period.end])?;
        let (count, mb, vcores) =
            largest.map(|mut row| (row.integer(), row.integer(), row.integer())).unwrap_or_default();
        let running = nodes.iter().filter(|record| matches!(record, Record::Node { .. })).count() as i64;
        if running * 10 >= count * 9 {
            estimates.push("Cluster: the nodes are those that run now.".into());
        } else {
            let size = Amount::of(Resources::new(mb / count, vcores / count), &self.config.types);
            estimates.push(format!(
                "Cluster: fewer nodes run now than then, so it has {} of their mean size, {size}.",
                counted(count, "node")
            ));
            let node = |at| Record::Node {
                at: 0,
                node: format!("node-{at}:1").into(),
                rack: "/default-rack".into(),
                size: size.clone(),
                label: Default::default(),
                on_ask: false,
            };
            nodes = (0..count).map(node).collect();
        }
        estimates.push(
            "The history keeps no hosts, racks or gangs that were asked for, so any node will do.".into(),
        );

        let everyone: Scope = Box::new(|_, _| true);
        let advice = if suggested { self.waste(period.clone(), 1, &everyone)?.rows } else { Vec::new() };
        let sizes = advice
            .into_iter()
            .map(|it| {
                ((it.user, it.name, it.kind, it.is_am, it.priority), (it.suggested_mb, it.suggested_vcores))
            })
            .collect();
        let mut lines = Vec::new();
        [Record::HeddleHistory { version: VERSION }]
            .into_iter()
            .chain(nodes)
            .for_each(|record| record.write(&mut lines));
        let after = (period.start as i64, String::new());
        let (is_past_ended, is_done, resized, begun_earlier, unfinished, unrecorded) = Default::default();
        let mut cursor = ReplayCursor {
            period,
            sizes,
            after,
            is_past_ended,
            is_done,
            estimates,
            resized,
            begun_earlier,
            unfinished,
            unrecorded,
        };
        cursor.estimates.extend(
            (suggested && cursor.sizes.is_empty())
                .then(|| "No size is suggested, since no agent measured any container.".into()),
        );
        Ok((cursor, lines))
    }

    /// `None` after the last.
    pub fn replay_lines(&mut self, cursor: &mut ReplayCursor) -> Outcome<Option<Vec<u8>>> {
        if cursor.is_done {
            return Ok(None);
        }
        let (finished, app) = cursor.after.clone();
        let (rest, parameters) = match cursor.is_past_ended {
            false => ("(finished_at, app) > ($3, $2)", values![cursor.period.end, app, finished]),
            true => ("finished_at IS NULL AND app > $2", values![cursor.period.end, app]),
        };
        let sql = format!(
            "SELECT finished_at, app, record FROM apps WHERE submitted_at < $1 AND {rest} ORDER BY finished_at, app LIMIT {APPS_AT_ONCE}"
        );
        let (rows, mut lines) = (self.database.query(&sql, &parameters)?, Vec::new());
        if rows.is_empty() {
            cursor.after.1.clear();
            cursor.is_done = std::mem::replace(&mut cursor.is_past_ended, true);
            cursor
                .closing()
                .into_iter()
                .filter(|_| cursor.is_done)
                .for_each(|record| record.write(&mut lines));
        }
        for mut row in rows {
            let finished = row.optional_integer();
            cursor.after = (finished.unwrap_or(0), row.text());
            let parts = self.rows(
                "SELECT events FROM app_events WHERE app = $1 ORDER BY written_at",
                &values![&*cursor.after.1],
            )?;
            let events = Vec::from_iter(parts.into_iter().flat_map(|mut part| part.bytes()));
            match cursor
                .after
                .1
                .parse()
                .ok()
                .and_then(|id| heddle_store::read_summary(id, &row.text(), &self.config.types).ok())
            {
                Some(app) if !events.is_empty() => {
                    let ended = finished
                        .map_or(Millis::MAX, |at| (at as Millis).max(app.attempt().finished.unwrap_or(0)));
                    cursor.add(&app, ended, &events, &self.config.types, &mut lines);
                }
                _ => cursor.unrecorded += 1,
            }
        }
        Ok(Some(lines))
    }
}

/// When each container that has no end on record went: at the first restart that it did not outlast.
fn lost_at_restarts(steps: &[(Millis, Step)]) -> FxHashMap<ContainerNumber, Option<Millis>> {
    let (mut ends, mut since_restart) = (FxHashMap::default(), Vec::new());
    for (at, step) in steps {
        match *step {
            Step::Grant(container, ..) => {
                ends.insert(container, None);
                since_restart.push(container);
            }
            Step::End { container, .. } => drop(ends.remove(&container)),
            Step::Restart => since_restart
                .drain(..)
                .for_each(|container| _ = ends.entry(container).and_modify(|end| *end = Some(*at))),
            _ => {}
        }
    }
    ends
}

impl ReplayCursor {
    fn add(
        &mut self,
        app: &AppRecord,
        ended: Millis,
        events: &[u8],
        types: &ResourceTypes,
        lines: &mut Vec<u8>,
    ) {
        let (Range { start, end }, details, labels) = (self.period.clone(), &app.details, Labels::of(app));
        let steps = Vec::from_iter(
            steps(events).map(|(at, step)| (at.max(0) as Millis, step)).take_while(|(at, _)| *at < end),
        );
        let lost = lost_at_restarts(&steps);
        let mut gone_before: FxHashMap<_, _> = lost
            .iter()
            .filter_map(|(&container, at)| Some((container, at.filter(|&at| at < start)?)))
            .collect();
        gone_before.extend(steps.iter().filter_map(|(at, step)| match step {
            Step::End { container, .. } if *at < start => Some((*container, *at)),
            _ => None,
        }));
        let mut is_resized = false;
        let mut sized = |is_am: bool, priority: i32, size: Resources| {
            let role =
                (labels.user.to_string(), labels.job.to_string(), labels.kind.to_string(), is_am, priority);
            let own = Amount::of(size, types);
            let Some(&(mb, vcores)) = self.sizes.get(&role) else { return own };
            is_resized |= mb != own.mb || vcores < own.vcores;
            Amount { mb, vcores: vcores.min(own.vcores), ..own }
        };
        let head = trace::App {
            at: details.submitted.max(start),
            app: app.id,
            user: app.user().clone(),
            groups: details.owner.groups.clone(),
            name: details.name.clone(),
            queue: app.queue.clone(),
            asked_for: None,
            priority: Some(app.priority),
            lifetime_seconds: None,
            label: details.label.clone(),
            am: app.am_size.map(|size| sized(true, 0, size)),
            am_label: details.am_label.clone(),
            command: details.is_command(),
        };
        Record::App(Box::new(head)).write(lines);

        let (mut running, mut made) = (FxHashMap::default(), 0);
        let mut new_id = || {
            made += 1;
            app.id.attempt(1).container(0, made)
        };
        for (when, step) in steps {
            let (at, mut write) = (when.max(start), |record: Record| record.write(lines));
            match step {
                Step::Call { pause, asks } if when >= start => {
                    let ask = |it: heddle_policy::request::Ask| {
                        let (priority, request_id, size) =
                            (it.key.priority, it.key.request_id, sized(false, it.key.priority, it.size));
                        trace::Ask {
                            priority,
                            request_id,
                            location: it.location,
                            size,
                            count: it.count,
                            relax: true,
                            label: it.label,
                        }
                    };
                    write(Record::Call {
                        at,
                        app: app.id,
                        pause: Some(pause),
                        asks: asks.into_iter().map(ask).collect(),
                        gang: None,
                    });
                }
                Step::AmGrant(_) => {
                    write(Record::Grant {
                        at,
                        container: new_id(),
                        size: Amount::of(Resources::NONE, types),
                        priority: 0,
                        request_id: 0,
                        am: true,
                    });
                }
                Step::Grant(number, key, size)
                    if !gone_before.contains_key(&number) && !running.contains_key(&number) =>
                {
                    let (container, size) =
                        (*running.entry(number).or_insert(new_id()), sized(false, key.priority, size));
                    write(Record::Grant {
                        at,
                        container,
                        size,
                        priority: key.priority,
                        request_id: key.request_id,
                        am: false,
                    });
                }
                Step::End { container, was_preempted } => {
                    if let Some(container) = running.remove(&container) {
                        was_preempted.then(|| write(Record::Preempt { at, container }));
                        write(Record::End { at, container });
                    }
                }
                Step::Restart => {
                    let gone = running.extract_if(|number, _| lost.get(number) == Some(&Some(when)));
                    gone.for_each(|(_, container)| write(Record::End { at, container }));
                }
                _ => {}
            }
        }
        Record::AppGone { at: ended.min(end), app: app.id }.write(lines);
        self.resized += usize::from(is_resized);
        self.begun_earlier += usize::from(details.submitted < start);
        self.unfinished += usize::from(ended > end);
    }

    fn closing(&self) -> Vec<Record> {
        let notes = [
            (self.resized, "got the suggested sizes, and each container is taken to run as long as it did"),
            (self.begun_earlier, "began before the period, and so came at its start"),
            (
                self.unfinished,
                "outlasted the period. What ran then ends then, and what was still awaited is left out",
            ),
            (self.unrecorded, "left out, since no request or container is on record"),
        ];
        let notes = notes
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}.", counted(count, "application")));
        let estimates =
            self.estimates.iter().cloned().chain(notes).map(|sentence| Record::Estimate { sentence });
        estimates.chain([Record::Stop { at: self.period.end, why: None }]).collect()
    }
}
