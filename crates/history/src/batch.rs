//! What has been collected and not yet written, and the rows that it becomes.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::iter;
use std::ops::AddAssign;
use std::sync::Arc;

use heddle_actors::cluster::AppRecord;
use heddle_api::model::{Gap, Victim};
use heddle_policy::config::{ResourceTypes, parent_path};
use heddle_policy::reason::Reason;
use heddle_policy::{AppId, Millis, Name, Resources};
use rustc_hash::FxHashMap;

use crate::database::{Database, Value, values};
use crate::error::Outcome;
use crate::labels::{Labels, queue_label};
use crate::measures::{ContainerMeasures, DAY, HOUR, MINUTE, Measures, floor};
use crate::schema::*;

/// About what one entry takes in memory.
const ENTRY_BYTES: usize = 256;

/// Whether it is an AM, its priority, its MiB and its vcores.
pub(crate) type ContainerKind = (bool, i64, i64, i64);

pub(crate) struct ConfChange {
    pub at: Millis,
    pub user: Option<Name>,
    pub how: &'static str,
    pub settings: BTreeMap<String, String>,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// Each with a time on the steady clock, for its meter.
    pub apps: FxHashMap<AppId, (Arc<AppRecord>, Millis)>,
    /// By application, minute and queue.
    pub minutes: FxHashMap<(AppId, Millis, Name), (Arc<Labels>, Measures)>,
    /// By application and queue.
    pub containers: FxHashMap<(AppId, Name, ContainerKind), (Arc<Labels>, ContainerMeasures)>,
    pub wait_seconds: FxHashMap<(AppId, Reason), f64>,
    pub events: FxHashMap<AppId, Vec<u8>>,
    pub container_nodes: FxHashMap<AppId, String>,
    pub preemptions: Vec<Victim>,
    /// The most nodes that there were, and their size.
    pub cluster: (usize, Resources),
    /// Those that the server no longer knew after a restart, and when it last did.
    pub lost_apps: Vec<(AppId, Millis)>,
    pub conf_changes: Vec<ConfChange>,
    pub gaps: Vec<Gap>,
}

fn summed<K: Eq + Hash, V: AddAssign + Default>(parts: impl Iterator<Item = (K, V)>) -> FxHashMap<K, V> {
    let mut sums = FxHashMap::<K, V>::default();
    parts.for_each(|(key, part)| *sums.entry(key).or_default() += part);
    sums
}

fn as_text(settings: &BTreeMap<String, String>) -> String {
    let line = |(key, value): (&String, &String)| {
        if key.is_empty() { format!("{}\n", value.trim_end()) } else { format!("{key}={value}\n") }
    };
    settings.iter().map(line).collect()
}

pub(crate) fn difference(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> String {
    let (old, new) = (as_text(old), as_text(new));
    let context = if new.starts_with('<') { 2 } else { 0 };
    let patch = diffy::DiffOptions::new().set_context_len(context).create_patch(&old, &new).to_string();
    patch
        .lines()
        .skip(2)
        .filter(|line| context > 0 || !line.starts_with("@@"))
        .map(|line| format!("{line}\n"))
        .collect()
}

impl Batch {
    pub(crate) fn records(&self) -> usize {
        self.apps.len()
            + self.minutes.len()
            + self.containers.len()
            + self.wait_seconds.len()
            + self.events.len()
            + self.preemptions.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records() + self.lost_apps.len() + self.conf_changes.len() + self.gaps.len() == 0
    }

    pub(crate) fn bytes(&self) -> usize {
        self.records() * ENTRY_BYTES
            + self.apps.values().map(|(app, _)| app.bytes()).sum::<usize>()
            + self
                .events
                .values()
                .map(Vec::len)
                .chain(self.container_nodes.values().map(String::len))
                .sum::<usize>()
    }

    /// Replaces all that grows with the workload by a gap.
    pub(crate) fn give_up(&mut self, now: Millis, why: String) {
        let since = self.minutes.keys().map(|&(_, minute, _)| minute).min().unwrap_or(now);
        let mut gap = Gap { since, until: now, why, lost_records: self.records() as u64 };
        if let Some(earlier) = self.gaps.pop_if(|earlier| earlier.why == gap.why) {
            (gap.since, gap.lost_records) =
                (gap.since.min(earlier.since), gap.lost_records + earlier.lost_records);
        }
        let Self { lost_apps, conf_changes, mut gaps, .. } = std::mem::take(self);
        gaps.push(gap);
        *self = Self { lost_apps, conf_changes, gaps, ..Self::default() };
    }

    pub(crate) fn write(&self, database: &mut dyn Database, types: &ResourceTypes, now: Millis) -> Outcome {
        self.write_apps(database, types)?;
        self.write_usage(database)?;
        self.write_containers(database)?;
        APP_WAITS.add(
            database,
            self.wait_seconds.iter().map(|(&(app, why), &seconds)| values![app, why.code(), seconds]),
        )?;
        APP_EVENTS
            .add(database, self.events.iter().map(|(&app, events)| values![now, app, events.clone()]))?;
        APP_NODES
            .add(database, self.container_nodes.iter().map(|(&app, nodes)| values![app, now, &**nodes]))?;
        let kill = |it: &Victim| {
            let Victim {
                at, container, app, queue, node, size, rule, for_app, for_queue, lost_millis, ..
            } = it.clone();
            values![
                at,
                container,
                app,
                queue,
                node,
                size.mb,
                size.vcores,
                rule,
                for_app,
                for_queue,
                lost_millis
            ]
        };
        PREEMPTIONS.add(database, self.preemptions.iter().map(kill))?;
        let (nodes, size) = self.cluster;
        CLUSTER_SIZES.add(
            database,
            (nodes > 0).then(|| values![floor(now, HOUR), nodes as u64, size.mb(), size.vcores()]),
        )?;
        GAPS.add(
            database,
            self.gaps.iter().map(|it| values![it.since, it.until, &*it.why, it.lost_records]),
        )?;
        self.conf_changes.iter().try_for_each(|change| change.write(database))
    }

    fn write_apps(&self, database: &mut dyn Database, types: &ResourceTypes) -> Outcome {
        let row = |(app, at): &(Arc<AppRecord>, Millis)| {
            let (labels, record) = (Labels::of(app), heddle_store::write_summary(app, *at, types));
            let (state, status) = (app.state.name(), app.final_status.name());
            values![
                app.id,
                &labels.user,
                &queue_label(&app.queue),
                &labels.name,
                &labels.kind,
                &labels.tags,
                state,
                status,
                app.details.submitted,
                app.finished,
                record
            ]
        };
        APPS.add(database, self.apps.values().map(row))?;
        let sql = "UPDATE apps SET state = 'FINISHED', final_status = 'UNDEFINED', finished_at = $2 WHERE app = $1 AND finished_at IS NULL";
        self.lost_apps.iter().try_for_each(|&(app, at)| database.execute(sql, &values![app, at]).map(drop))
    }

    fn write_usage(&self, database: &mut dyn Database) -> Outcome {
        /// `minutes` has each key's figures for one minute.
        fn roll_up<K: Eq + Hash + Copy>(
            minutes: impl Iterator<Item = (Millis, K, Measures)>,
            spans: &[Millis],
            key: impl Fn(K) -> Vec<Value>,
        ) -> Vec<Vec<Value>> {
            let parts = minutes.flat_map(|(minute, key, measures)| {
                spans.iter().map(move |&span| {
                    ((span, floor(minute, span), key), measures.as_part(minute.is_multiple_of(span)))
                })
            });
            let row = |((span, start, own), measures): (_, Measures)| {
                let mut row: Vec<Value> = values![Millis::div_euclid(span, 1000), Millis::max(start, 0)];
                row.extend(key(own));
                measures.after(row)
            };
            summed(parts).into_iter().map(row).collect()
        }
        let minutes = || {
            self.minutes.iter().map(|((app, minute, queue), (labels, measures))| {
                (*minute, *app, &**queue, &**labels, *measures)
            })
        };

        let of_apps = minutes().map(|(minute, app, queue, _, measures)| (minute, (app, queue), measures));
        APP_USAGE.add(database, roll_up(of_apps, &[MINUTE, HOUR], |(app, queue)| values![app, queue]))?;
        let of_users =
            minutes().map(|(minute, _, queue, labels, measures)| (minute, (&labels.user, queue), measures));
        USER_USAGE
            .add(database, roll_up(of_users, &[MINUTE, HOUR, DAY], |(user, queue)| values![user, queue]))?;
        let of_jobs = minutes().map(|(minute, _, queue, it, measures)| {
            (minute, (&it.user, queue, &it.name, &it.tags), measures)
        });
        JOB_USAGE.add(
            database,
            roll_up(of_jobs, &[HOUR, DAY], |(user, queue, name, tags)| values![user, queue, name, tags]),
        )?;
        let of_queues = minutes().flat_map(|(minute, _, queue, _, measures)| {
            iter::successors(Some(queue), |path| parent_path(path)).map(move |path| (minute, path, measures))
        });
        QUEUE_USAGE.add(database, roll_up(of_queues, &[MINUTE, HOUR], |path| values![path]))
    }

    fn write_containers(&self, database: &mut dyn Database) -> Outcome {
        let row = |mut key: Vec<Value>,
                   (is_am, priority, mb, vcores): ContainerKind,
                   measures: ContainerMeasures| {
            key.extend(values![is_am, priority, mb, vcores]);
            measures.after(key)
        };
        let of_apps =
            summed(self.containers.iter().map(|(&(app, _, kind), &(_, measures))| ((app, kind), measures)));
        APP_CONTAINERS.add(
            database,
            of_apps.into_iter().map(|((app, kind), measures)| row(values![app], kind, measures)),
        )?;
        let of_jobs = summed(self.containers.iter().map(|((_, queue, kind), (it, measures))| {
            ((floor(measures.last_at as Millis, DAY), [&it.user, queue, &it.job, &it.kind], *kind), *measures)
        }));
        let rows = of_jobs.into_iter().map(|((day, [user, queue, job, type_name], kind), measures)| {
            row(values![day, user, queue, job, type_name], kind, measures)
        });
        JOB_CONTAINERS.add(database, rows)
    }
}

impl ConfChange {
    /// It makes no version if the settings are those of the last one.
    fn write(&self, database: &mut dyn Database) -> Outcome {
        let last = database
            .first("SELECT version, settings FROM conf_versions ORDER BY version DESC LIMIT 1", &[])?;
        let last = last.map(|mut row| (row.integer(), serde_json::from_str(&row.text()).unwrap_or_default()));
        if last.as_ref().is_some_and(|(_, settings)| *settings == self.settings) {
            return Ok(());
        }
        let (version, before) = last.unwrap_or_default();
        let (diff, settings) =
            (difference(&before, &self.settings), serde_json::json!(self.settings).to_string());
        CONF_VERSIONS
            .add(database, [values![version + 1, self.at, self.user.as_ref(), self.how, diff, settings]])
    }
}
