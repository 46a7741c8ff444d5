//! Checks a leaf's running totals against what its apps hold.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::LeafQueue;
use crate::app::SchedulerApp;
use crate::audit::Findings;
use crate::container::{Container, Reservation};
use crate::usage::{PerPartition, ResourceCount, Usage};
use crate::view::{AppCounts, Stage};
use crate::{AppId, Name, Partition, Resources};

#[derive(Clone, Debug, Default)]
pub struct LeafAudit {
    /// Where the leaf disagrees with itself.
    pub findings: Vec<String>,
    pub usage: PerPartition<Usage>,
    pub apps: Vec<(AppId, Stage)>,
    pub containers: Vec<(Arc<Container>, Partition)>,
    pub reservations: Vec<Reservation>,
}

impl LeafQueue {
    pub fn usage_of(&self, app: AppId) -> PerPartition<Usage> {
        self.slots.get(&app).map(|&slot| self.apps[slot].usage.clone()).unwrap_or_default()
    }

    pub(crate) fn usage_by_user(&self) -> FxHashMap<&Name, PerPartition<Usage>> {
        let mut by_user = FxHashMap::<_, PerPartition<Usage>>::default();
        for (_, app) in &self.apps {
            by_user.entry(&app.user).or_default().add_all(&app.usage);
        }
        by_user
    }

    pub fn audit(&self) -> LeafAudit {
        let (mut audit, mut findings) = (LeafAudit::default(), Findings::default());
        let (mut by_user, mut counts) = (self.usage_by_user(), AppCounts::default());
        let mut am_used = Resources::NONE;
        for (_, app) in &self.apps {
            let usage = count_usage(app);
            findings.expect_usage(&|| app.id.to_string(), &app.usage, &usage);
            findings.expect(
                || format!("the asks of {}", app.id),
                app.asks.entries(),
                app.asks.count_entries(),
            );
            counts.restage(Stage::Idle, app.stage);
            am_used += app.am.size.times(app.am.is_counted.into());
            audit.usage.add_all(&usage);
            audit.apps.push((app.id, app.stage));
            audit.containers.extend(app.containers.values().cloned());
            audit.reservations.extend(app.reservations.values().map(|(_, held)| held.clone()));
        }
        let mut asking_used = Resources::NONE;
        for user in self.users.iter().filter(|_| self.context.spec.features().limits_users) {
            let counted = by_user.remove(&user.name).unwrap_or_default();
            findings.expect_usage(&|| format!("user {}", user.name), &user.usage, &counted);
            asking_used += counted.total(Usage::held).times(user.is_asking().into());
        }
        findings.expect_usage(&|| "the leaf".to_owned(), &self.usage, &audit.usage);
        findings.expect(|| "what asking users hold".to_owned(), self.users.asking_used.sum(), asking_used);
        findings.expect(|| "what AMs hold".to_owned(), self.am_used.sum(), am_used);
        findings.expect(|| "apps by stage".to_owned(), self.counts, counts);
        findings.expect(|| "active apps".to_owned(), self.active.len(), counts.active as usize);
        findings.expect(|| "pending apps".to_owned(), self.pending.all().count(), counts.pending as usize);
        LeafAudit { findings: findings.0, ..audit }
    }
}

fn count_usage(app: &SchedulerApp) -> PerPartition<Usage> {
    let mut usage = PerPartition::<Usage>::default();
    for (container, partition) in app.containers.values() {
        usage[*partition].allocated += ResourceCount::one(container.size);
    }
    for (_, held) in app.reservations.values() {
        usage[held.partition].reserved += ResourceCount::one(held.size);
    }
    for demand in app.asks.unmet.values() {
        usage[demand.partition].pending += ResourceCount::of(demand.any.size, demand.any.count.into());
    }
    usage
}
