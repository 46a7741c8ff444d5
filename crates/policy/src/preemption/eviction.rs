//! Warn, then kill: the evictions that stand from one round to the next.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{DueKill, Plan};
use super::record::{Victim, Warning};
use crate::claim::{Claim, ClaimId, LiftedLimits};
use crate::container::Generation;
use crate::request::AskKey;
use crate::{AppId, AttemptId, Calculator, ContainerId, Millis, Resources};

/// A claim, which has a number once it has been sent to the allocator.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlannedClaim {
    pub node: Generation,
    pub number: Option<u64>,
    pub attempt: AttemptId,
    pub size: Resources,
    pub key: Option<AskKey>,
    pub lifted: LiftedLimits,
}

impl PlannedClaim {
    pub(crate) fn id(&self) -> Option<ClaimId> {
        self.number.map(|number| ClaimId { node: self.node, number })
    }
}

/// Victims that go together, and the claim on their space.
#[derive(Clone, Debug)]
pub(crate) struct Eviction {
    pub victims: Vec<Victim>,
    pub hold: Option<PlannedClaim>,
    pub wait: Millis,
    /// It is carried on without being chosen afresh, so that no kill is left without effect.
    pub begun: bool,
}

impl Eviction {
    pub(crate) fn new(victims: Vec<Victim>, hold: Option<PlannedClaim>, wait: Millis) -> Self {
        Self { victims, hold, wait, begun: false }
    }

    /// The claim that the kills depend on.
    pub(crate) fn guarding_claim(&self) -> Option<ClaimId> {
        self.hold.filter(|hold| hold.key.is_some())?.id()
    }
}

/// How one round turns warnings into kills.
pub(crate) struct KillLimits {
    /// The most that the round may kill.
    pub budget: Resources,
    pub calculator: Calculator,
    /// How long a warning counts for a container that is no longer chosen.
    pub memory: Millis,
    /// Whether a warning also lapses while its container is chosen, as Hadoop's do.
    pub lapses_while_chosen: bool,
    pub lazy: bool,
}

#[derive(Default)]
pub(crate) struct Evictions {
    pub in_progress: Vec<Eviction>,
    warned_at: FxHashMap<ContainerId, Millis>,
    /// What each app was last told.
    told: BTreeMap<AppId, Vec<ContainerId>>,
    claims_made: u64,
}

impl Evictions {
    fn due(&self, eviction: &Eviction) -> Option<Millis> {
        let mut warned = eviction.victims.iter().map(|victim| self.warned_at.get(&victim.container.id));
        let latest = warned.try_fold(None, |latest, at| Some(latest.max(Some(*at?))))??;
        Some(latest.saturating_add(eviction.wait))
    }

    pub(crate) fn is_any_due(&self, now: Millis) -> bool {
        self.in_progress.iter().any(|eviction| self.due(eviction).is_some_and(|due| due <= now))
    }

    /// Whether some victim is under warning or some space is held.
    pub(crate) fn is_open(&self) -> bool {
        self.in_progress
            .iter()
            .any(|eviction| !eviction.victims.is_empty() || eviction.guarding_claim().is_some())
    }

    /// Makes `chosen` the evictions in progress: new victims are warned, and those warned long enough ago die.
    pub(crate) fn advance(
        &mut self,
        mut chosen: Vec<Eviction>,
        now: Millis,
        kill_limits: &KillLimits,
    ) -> Plan {
        let mut plan = Plan::default();
        self.renew_claims(&mut chosen, &mut plan);
        let mut budget = kill_limits.budget;
        for eviction in &mut chosen {
            if self.due(eviction).is_some_and(|due| due <= now) {
                plan.due_kills.extend(take_due(eviction, &mut budget, kill_limits));
            }
        }
        chosen.retain(|eviction| !eviction.victims.is_empty() || eviction.hold.is_some());

        let victims = chosen.iter().flat_map(|eviction| &eviction.victims);
        let marked: FxHashSet<ContainerId> = victims.map(|victim| victim.container.id).collect();
        self.warned_at.retain(|id, at| {
            let is_fresh = kill_limits.memory > 0 && at.saturating_add(kill_limits.memory) >= now;
            is_fresh || (marked.contains(id) && !kill_limits.lapses_while_chosen)
        });
        for &id in &marked {
            self.warned_at.entry(id).or_insert(now);
        }
        plan.warnings = self.tell(marked);
        self.in_progress = chosen;
        plan
    }

    fn renew_claims(&mut self, chosen: &mut [Eviction], plan: &mut Plan) {
        let claim_of = |eviction: &Eviction| eviction.hold?.id();
        let kept: FxHashSet<ClaimId> = chosen.iter().filter_map(claim_of).collect();
        plan.withdraw =
            self.in_progress.iter().filter_map(claim_of).filter(|id| !kept.contains(id)).collect();
        for hold in chosen.iter_mut().filter_map(|eviction| eviction.hold.as_mut()) {
            if hold.number.is_none() {
                self.claims_made += 1;
                hold.number = Some(self.claims_made);
                let id = ClaimId { node: hold.node, number: self.claims_made };
                plan.claims.push(Claim {
                    id,
                    attempt: hold.attempt,
                    size: hold.size,
                    held_for: hold.key,
                    lifted: hold.lifted,
                });
            }
        }
    }

    /// The lists that have changed.
    fn tell(&mut self, marked: FxHashSet<ContainerId>) -> Vec<(AppId, Vec<ContainerId>)> {
        let mut lists = BTreeMap::<AppId, Vec<ContainerId>>::new();
        marked.into_iter().for_each(|id| lists.entry(id.app()).or_default().push(id));
        lists.values_mut().for_each(|list| list.sort_unstable());
        let cleared = self.told.keys().filter(|app| !lists.contains_key(app)).map(|&app| (app, Vec::new()));
        let changed = lists.iter().filter(|&(app, list)| self.told.get(app) != Some(list));
        let updates = cleared.chain(changed.map(|(&app, list)| (app, list.clone()))).collect();
        self.told = lists;
        updates
    }

    /// A victim that was never warned counts as warned `now`.
    pub(crate) fn warnings(&self, evictions: &[Eviction], now: Millis) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for eviction in evictions {
            let due = self.due(eviction).unwrap_or(now.saturating_add(eviction.wait));
            warnings.extend(eviction.victims.iter().map(|victim| {
                let since = self.warned_at.get(&victim.container.id).copied().unwrap_or(now);
                Warning { victim: victim.clone(), since, due }
            }));
        }
        warnings.sort_by_key(|warning| warning.victim.container.id);
        warnings
    }
}

/// As many of the victims as the budget allows. Lazy ones stay under warning until the allocator needs them.
fn take_due(eviction: &mut Eviction, budget: &mut Resources, kill_limits: &KillLimits) -> Option<DueKill> {
    let affordable = |victim: &&Victim| {
        let fits = kill_limits.calculator.fits(&victim.container.size, budget);
        if fits {
            *budget -= victim.container.size;
        }
        fits
    };
    let count = if kill_limits.lazy {
        eviction.victims.len()
    } else {
        eviction.victims.iter().take_while(affordable).count()
    };
    if count == 0 {
        return None;
    }
    eviction.begun = true;
    let victims =
        if kill_limits.lazy { eviction.victims.clone() } else { eviction.victims.drain(..count).collect() };
    Some(DueKill { victims, claim: eviction.guarding_claim(), lazy: kill_limits.lazy })
}
