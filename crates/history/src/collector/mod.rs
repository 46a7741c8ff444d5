//! Turns what applications, nodes and the scheduler report into figures for each minute. It touches no database.

mod account;
mod restart;

use std::mem;
use std::sync::Arc;

use account::AppAccount;
use heddle_actors::activity::{ActivityQueue, ActivityReport};
use heddle_actors::cluster::{AppRecord, Cluster};
use heddle_api::model::Victim;
use heddle_policy::{AppId, Millis};
use heddle_wire::container_use::ContainerUse;
pub(crate) use restart::Checkpoint;
use restart::Restart;
use rustc_hash::FxHashMap;

use crate::batch::Batch;
use crate::container_nodes;

/// An application that has changed reports within this time, so its silence says nothing about a later one.
const REPORT_DELAY: Millis = 2500;
/// Agents report a container's last use after its application may have ended.
const KEPT_AFTER_END: Millis = 30_000;
/// Waiting is sampled. After a longer pause nobody knows who waited.
const LONGEST_SAMPLE: Millis = 10_000;
const MAX_UNWRITTEN_BYTES: usize = 64 << 20;

pub(crate) struct Collector {
    cluster: Cluster,
    reports: Arc<ActivityQueue>,
    accounts: FxHashMap<AppId, AppAccount>,
    restart: Restart,
    pub batch: Batch,
    /// On the steady clock.
    collected_at: Millis,
    kills_seen: u64,
    pub lost_records: u64,
}

impl Collector {
    /// `recovered` has each stored application, with the time up to which its meter counts.
    pub(crate) fn new(
        cluster: Cluster,
        reports: Arc<ActivityQueue>,
        recovered: Vec<(Arc<AppRecord>, Millis)>,
    ) -> Self {
        let now = cluster.now();
        let live = recovered.iter().filter(|(app, _)| !app.attempt().state.is_final());
        let accounts =
            live.map(|(app, saved_at)| (app.id, AppAccount::resumed(app.clone(), *saved_at, now))).collect();
        let restart = Restart::new(recovered, now, cluster.wall());
        Self {
            cluster,
            reports,
            accounts,
            restart,
            batch: Batch::default(),
            collected_at: now,
            kills_seen: 0,
            lost_records: 0,
        }
    }

    /// The latest record of an application that is live, or has only just ended.
    pub(crate) fn recent_app(&self, id: AppId) -> Option<Arc<AppRecord>> {
        self.accounts.get(&id).map(|account| account.record.clone())
    }

    pub(crate) fn collect(&mut self) {
        let reports = self.reports.take();
        let (now, offset) = (self.cluster.now(), self.cluster.clock().wall_offset());
        reports.into_iter().for_each(|report| self.take_report(report, offset));
        self.accounts.retain(|_, account| match account.is_over() {
            true => now < account.until + KEPT_AFTER_END,
            false => {
                account.advance(now.saturating_sub(REPORT_DELAY), offset, &mut self.batch);
                true
            }
        });
        let elapsed = now - mem::replace(&mut self.collected_at, now);
        self.sample_waits(elapsed.min(LONGEST_SAMPLE) as f64 / 1000.0);
        self.take_preemptions();
        if self.batch.bytes() > MAX_UNWRITTEN_BYTES {
            self.lost_records += self.batch.records() as u64;
            self.batch.give_up(self.cluster.wall(), "The database did not take the records in time.".into());
        }
    }

    fn take_report(
        &mut self,
        ActivityReport { at, record, activity, containers }: ActivityReport,
        offset: i64,
    ) {
        let id = record.id;
        let account = match self.accounts.get_mut(&id) {
            Some(account) => account,
            // It had ended before a restart.
            None if record.attempt().state.is_final() => return,
            None => self.accounts.entry(id).or_insert(AppAccount::submitted(
                record.clone(),
                at,
                offset,
                &mut self.batch,
            )),
        };
        for adoption in &activity.adoptions {
            account.skip(adoption.size.times(self.restart.now as i64 - adoption.metered_from as i64));
            self.restart.adopt(id, *adoption, &mut self.batch);
        }
        account.update(record, at, offset, &mut self.batch);
        self.batch.container_nodes.extend(containers.map(|it| (id, container_nodes::write(it))));
        if !activity.events.is_empty() {
            account.minute(at.saturating_add_signed(offset), &mut self.batch).containers +=
                f64::from(activity.grants);
            activity.append_to(self.batch.events.entry(id).or_default(), activity.began as i64 + offset);
        }
    }

    fn sample_waits(&mut self, seconds: f64) {
        let (view, wall) = (self.cluster.view(), self.cluster.wall());
        self.batch.cluster =
            (self.batch.cluster.0.max(view.nodes), self.batch.cluster.1.max_each(view.total));
        for app in view.leaves().flat_map(|leaf| &leaf.apps) {
            let Some((wait, account)) = app.waits.first().zip(self.accounts.get(&app.id)) else { continue };
            let listed = app.waits.iter().map(|wait| i64::from(wait.containers)).sum::<i64>();
            account.minute(wall, &mut self.batch).wait_seconds +=
                listed.max(app.usage.sum().pending.containers) as f64 * seconds;
            *self.batch.wait_seconds.entry((app.id, wait.blocked.reason)).or_default() += seconds;
        }
    }

    fn take_preemptions(&mut self) {
        let (record, config) = (self.cluster.preemptions().read(), self.cluster.config());
        let total = record.totals.values().map(|losses| losses.containers).sum();
        let new = (total - mem::replace(&mut self.kills_seen, total)) as usize;
        self.lost_records += new.saturating_sub(record.kills.len()) as u64;
        let kills = record.kills.iter().rev().take(new);
        let clock = self.cluster.clock();
        self.batch.preemptions.extend(
            kills.map(|kill| Victim::of(&kill.victim, kill.at, clock.to_wall(kill.at), &config.types)),
        );
    }

    pub(crate) fn take_use(&mut self, app: AppId, used: &ContainerUse) {
        if let Some(account) = self.accounts.get_mut(&app) {
            account.take_use(used, self.cluster.wall(), &mut self.batch);
        }
    }

    /// Accounts for the time since the last server wrote `earlier`. Only the first call counts.
    pub(crate) fn resume(&mut self, earlier: Option<Checkpoint>) {
        self.restart.resume(earlier, &mut self.batch);
    }

    /// The batch, and how far it has brought each live application.
    pub(crate) fn take(&mut self, is_last: bool) -> (Batch, Checkpoint) {
        self.collect();
        let offset = self.cluster.clock().wall_offset();
        let live = self.accounts.values().filter(|account| !account.is_over());
        let apps = live.map(|account| (account.record.id, account.position(offset))).collect();
        (mem::take(&mut self.batch), Checkpoint { at: self.cluster.wall(), is_last, apps })
    }
}
