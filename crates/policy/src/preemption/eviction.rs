//! Warn, then kill: the evictions that stand from one round to the next.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{Claim, ClaimId, Lifted, Plan, Strike};
use super::record::{Victim, Warning};
use crate::container::Generation;
use crate::request::AskKey;
use crate::{AppId, AttemptId, Calculator, ContainerId, Millis, Resources};

/// A claim, which has a number once it has been sent to the allocator.
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    pub node: Generation,
    pub number: Option<u64>,
    pub attempt: AttemptId,
    pub size: Resources,
    pub key: Option<AskKey>,
    pub lifted: Lifted,
}

impl Hold {
    pub fn id(&self) -> Option<ClaimId> {
        self.number.map(|number| ClaimId { node: self.node, number })
    }
}

/// Victims that go together, and the claim on their space.
#[derive(Clone, Debug)]
pub struct Eviction {
    pub victims: Vec<Victim>,
    pub hold: Option<Hold>,
    pub wait: Millis,
    /// It is carried on without being chosen afresh, so that no kill is left without effect.
    pub begun: bool,
}

impl Eviction {
    pub fn new(victims: Vec<Victim>, hold: Option<Hold>, wait: Millis) -> Self {
        Self { victims, hold, wait, begun: false }
    }

    /// The claim that the kills depend on.
    pub fn guarding_claim(&self) -> Option<ClaimId> {
        self.hold.filter(|hold| hold.key.is_some())?.id()
    }
}

/// How one round turns warnings into kills.
pub struct Pace {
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
pub struct Docket {
    pub standing: Vec<Eviction>,
    warned_at: FxHashMap<ContainerId, Millis>,
    /// What each app was last told.
    told: BTreeMap<AppId, Vec<ContainerId>>,
    claims_made: u64,
}

impl Docket {
    fn due(&self, eviction: &Eviction) -> Option<Millis> {
        let mut warned = eviction.victims.iter().map(|victim| self.warned_at.get(&victim.container.id));
        let latest = warned.try_fold(None, |latest, at| Some(latest.max(Some(*at?))))??;
        Some(latest.saturating_add(eviction.wait))
    }

    pub fn is_any_due(&self, now: Millis) -> bool {
        self.standing.iter().any(|eviction| self.due(eviction).is_some_and(|due| due <= now))
    }

    /// Whether some victim is under warning or some space is held.
    pub fn is_open(&self) -> bool {
        self.standing
            .iter()
            .any(|eviction| !eviction.victims.is_empty() || eviction.guarding_claim().is_some())
    }

    /// Makes `chosen` the standing evictions: new victims are warned, and those warned long enough ago die.
    pub fn advance(&mut self, mut chosen: Vec<Eviction>, now: Millis, pace: &Pace) -> Plan {
        let mut plan = Plan::default();
        self.renew_claims(&mut chosen, &mut plan);
        let mut budget = pace.budget;
        for eviction in &mut chosen {
            if self.due(eviction).is_some_and(|due| due <= now) {
                plan.strikes.extend(strike(eviction, &mut budget, pace));
            }
        }
        chosen.retain(|eviction| !eviction.victims.is_empty() || eviction.hold.is_some());

        let victims = chosen.iter().flat_map(|eviction| &eviction.victims);
        let doomed: FxHashSet<ContainerId> = victims.map(|victim| victim.container.id).collect();
        self.warned_at.retain(|id, at| {
            let is_fresh = pace.memory > 0 && at.saturating_add(pace.memory) >= now;
            is_fresh || (doomed.contains(id) && !pace.lapses_while_chosen)
        });
        for &id in &doomed {
            self.warned_at.entry(id).or_insert(now);
        }
        plan.warnings = self.tell(doomed);
        self.standing = chosen;
        plan
    }

    fn renew_claims(&mut self, chosen: &mut [Eviction], plan: &mut Plan) {
        let claim_of = |eviction: &Eviction| eviction.hold?.id();
        let kept: FxHashSet<ClaimId> = chosen.iter().filter_map(claim_of).collect();
        plan.withdraw = self.standing.iter().filter_map(claim_of).filter(|id| !kept.contains(id)).collect();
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
    fn tell(&mut self, doomed: FxHashSet<ContainerId>) -> Vec<(AppId, Vec<ContainerId>)> {
        let mut lists = BTreeMap::<AppId, Vec<ContainerId>>::new();
        doomed.into_iter().for_each(|id| lists.entry(id.app()).or_default().push(id));
        lists.values_mut().for_each(|list| list.sort_unstable());
        let cleared = self.told.keys().filter(|app| !lists.contains_key(app)).map(|&app| (app, Vec::new()));
        let changed = lists.iter().filter(|&(app, list)| self.told.get(app) != Some(list));
        let news = cleared.chain(changed.map(|(&app, list)| (app, list.clone()))).collect();
        self.told = lists;
        news
    }

    /// A victim that was never warned counts as warned `now`.
    pub fn warnings(&self, evictions: &[Eviction], now: Millis) -> Vec<Warning> {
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
fn strike(eviction: &mut Eviction, budget: &mut Resources, pace: &Pace) -> Option<Strike> {
    let affordable = |victim: &&Victim| {
        let fits = pace.calculator.fits(&victim.container.size, budget);
        if fits {
            *budget -= victim.container.size;
        }
        fits
    };
    let count = if pace.lazy {
        eviction.victims.len()
    } else {
        eviction.victims.iter().take_while(affordable).count()
    };
    if count == 0 {
        return None;
    }
    eviction.begun = true;
    let victims =
        if pace.lazy { eviction.victims.clone() } else { eviction.victims.drain(..count).collect() };
    Some(Strike { victims, claim: eviction.guarding_claim(), lazy: pace.lazy })
}
