//! How far one application has been counted.

use std::ops::Range;
use std::sync::Arc;

use heddle_actors::cluster::AppRecord;
use heddle_policy::{Millis, Name, Resources};
use heddle_wire::container_use::ContainerUse;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::labels::{Labels, queue_label};
use crate::measures::{ContainerMeasures, DAY, MINUTE, Measures, floor};

/// Of one application, so that a record with a wrong time costs little.
const LONGEST_SPREAD: Millis = 400 * DAY;
/// Beyond this many minutes a time is filed by the hour.
const MAX_MINUTES: Millis = 180;
const MAX_ROLES: usize = 64;

/// An application's entry in a checkpoint: until when it is counted, and its meter's MiB and vcores then, as
/// resource-milliseconds and as held.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Position(pub Millis, pub [i64; 2], pub [i64; 2]);

pub(super) struct AppAccount {
    pub record: Arc<AppRecord>,
    labels: Arc<Labels>,
    queue: Name,
    /// On the steady clock.
    pub until: Millis,
    /// The resource-milliseconds of its meter that have been counted.
    counted: Resources,
    /// The roles whose run has been counted. `None` if an earlier server may have counted them.
    roles: Option<FxHashSet<(bool, i32)>>,
}

impl AppAccount {
    fn new(record: Arc<AppRecord>, until: Millis) -> Self {
        let (labels, queue) = (Arc::new(Labels::of(&record)), queue_label(&record.queue));
        Self { record, labels, queue, until, counted: Resources::NONE, roles: Some(FxHashSet::default()) }
    }

    pub(super) fn submitted(record: Arc<AppRecord>, at: Millis, offset: i64, batch: &mut Batch) -> Self {
        let account = Self::new(record, at);
        account.minute(at.saturating_add_signed(offset), batch).apps_submitted += 1.0;
        batch.apps.insert(account.record.id, (account.record.clone(), at));
        account
    }

    pub(super) fn resumed(record: Arc<AppRecord>, saved_at: Millis, now: Millis) -> Self {
        Self { counted: record.meter.millis(saved_at), roles: None, ..Self::new(record, now) }
    }

    pub(super) fn is_over(&self) -> bool {
        self.record.attempt().state.is_final() && self.record.state.is_final()
    }

    /// `at` is on the wall clock.
    pub(super) fn minute<'a>(&self, at: Millis, batch: &'a mut Batch) -> &'a mut Measures {
        let entry = batch.minutes.entry((self.record.id, floor(at, MINUTE), self.queue.clone()));
        &mut entry.or_insert_with(|| (self.labels.clone(), Measures::default())).1
    }

    /// Calls `add` for each minute of `time`, with the part of `time` that is in it.
    fn each_minute(&self, time: Range<Millis>, batch: &mut Batch, add: impl Fn(&mut Measures, f64, bool)) {
        let Range { start, end } =
            time.end.saturating_sub(LONGEST_SPREAD).max(time.start)..time.end.max(time.start);
        let mut at = start;
        add(self.minute(at, batch), if end == start { 1.0 } else { 0.0 }, false);
        while at < end {
            let span = if end - at > MAX_MINUTES * MINUTE { 60 * MINUTE } else { MINUTE };
            let next = end.min(floor(at, span) + span);
            add(self.minute(at, batch), (next - at) as f64 / (end - start) as f64, false);
            if next.is_multiple_of(MINUTE) {
                add(self.minute(next, batch), 0.0, true);
            }
            at = next;
        }
    }

    /// Shares resource-milliseconds evenly over a time on the wall clock.
    pub(super) fn spread(&self, millis: Resources, time: Range<Millis>, batch: &mut Batch) {
        self.each_minute(time, batch, |minute, part, _| {
            minute.allocated_mb_seconds += millis.mb() as f64 * part / 1000.0;
            minute.allocated_vcore_seconds += millis.vcores() as f64 * part / 1000.0;
        });
    }

    /// It was waiting or running throughout.
    pub(super) fn attend(&self, time: Range<Millis>, batch: &mut Batch) {
        let seconds = time.end.saturating_sub(time.start) as f64 / 1000.0;
        self.each_minute(time, batch, |minute, part, is_carried| {
            minute.seconds += seconds * part;
            minute.apps_carried += f64::from(u8::from(is_carried));
        });
    }

    /// So much of its meter is counted elsewhere.
    pub(super) fn skip(&mut self, millis: Resources) {
        self.counted += millis;
    }

    pub(super) fn advance(&mut self, to: Millis, offset: i64, batch: &mut Batch) {
        if to > self.until {
            self.count(to, offset, batch);
        }
    }

    fn count(&mut self, to: Millis, offset: i64, batch: &mut Batch) {
        let (time, reading) = (
            self.until.saturating_add_signed(offset)..to.saturating_add_signed(offset),
            self.record.meter.millis(to),
        );
        self.spread(reading - self.counted, time.clone(), batch);
        self.attend(time, batch);
        (self.until, self.counted) = (to, reading);
    }

    pub(super) fn update(&mut self, record: Arc<AppRecord>, at: Millis, offset: i64, batch: &mut Batch) {
        let (was_over, wall) = (self.is_over(), at.saturating_add_signed(offset));
        let before = std::mem::replace(&mut self.record, record.clone());
        self.count(if was_over { self.until } else { at.max(self.until) }, offset, batch);
        if record.preempted != before.preempted {
            let count = |app: &AppRecord| {
                f64::from(app.preempted.am_containers) + f64::from(app.preempted.other_containers)
            };
            let minute = self.minute(wall, batch);
            minute.preempted_containers += count(&record) - count(&before);
            minute.preempted_mb_seconds +=
                (record.preempted.resource_seconds - before.preempted.resource_seconds).mb() as f64;
        }
        if record.queue != before.queue {
            self.queue = queue_label(&record.queue);
            self.minute(wall, batch).apps_moved_in += 1.0;
        }
        if self.is_over() || (record.state, &record.queue) != (before.state, &before.queue) {
            batch.apps.insert(record.id, (record, at));
        }
    }

    pub(super) fn take_use(&mut self, used: &ContainerUse, wall: Millis, batch: &mut Batch) {
        let sane = |figure: f32| if figure.is_finite() { f64::from(figure.clamp(0.0, 1e9)) } else { 0.0 };
        let (seconds, role) = (f64::from(used.millis) / 1000.0, (used.is_am, used.priority));
        let is_new = self.roles.as_mut().is_some_and(|roles| roles.len() < MAX_ROLES && roles.insert(role));
        let measures = ContainerMeasures {
            runs: u8::from(is_new).into(),
            seconds,
            used_mb_seconds: sane(used.mean_mb) * seconds,
            used_vcore_seconds: sane(used.mean_cores) * seconds,
            memory_kills: u8::from(used.ran_out_of_memory).into(),
            // The kill may have come between two samples.
            peak_mb: used.peak_mb.max(if used.ran_out_of_memory { used.mb } else { 0 }).into(),
            peak_vcores: sane(used.peak_cores),
            last_at: wall as f64,
        };
        self.each_minute(wall.saturating_sub(used.millis.into())..wall, batch, |minute, part, _| {
            minute.measured_mb_seconds += f64::from(used.mb) * seconds * part;
            minute.used_mb_seconds += measures.used_mb_seconds * part;
            minute.used_vcore_seconds += measures.used_vcore_seconds * part;
            minute.peak_mb = minute.peak_mb.max(measures.peak_mb);
        });
        let kind = (used.is_am, used.priority.into(), used.mb.into(), used.vcores.into());
        let entry = batch.containers.entry((self.record.id, self.queue.clone(), kind));
        entry.or_insert_with(|| (self.labels.clone(), ContainerMeasures::default())).1 += measures;
    }

    pub(super) fn position(&self, offset: i64) -> Position {
        let held = self.record.meter.millis(self.until + 1) - self.record.meter.millis(self.until);
        let pair = |amount: Resources| [amount.mb(), amount.vcores()];
        Position(self.until.saturating_add_signed(offset), pair(self.counted), pair(held))
    }
}
