//! What each Capacity queue is guaranteed and may grow to, on one partition.

use std::array;

use super::{Amount, AutoCreateKind, CapacityQueueSpec, Rules, SchedulerConfig, Share};
use crate::Resources;
use crate::calculator::Scale;
use crate::resources::MEMORY;

/// The slack that lets thirds and sevenths fill a parent.
const ROUNDING_SLACK: f32 = 0.001;

/// Fractions run from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entitlement {
    pub capacity: f32,
    pub max_capacity: f32,
    pub abs_capacity: f32,
    pub abs_max_capacity: f32,
    pub guaranteed: Resources,
    pub maximum: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AppLimits {
    pub max_apps: u32,
    pub max_apps_per_user: u32,
}

impl Entitlement {
    /// Root has the whole of every partition.
    pub fn root(root: &CapacityQueueSpec, label: &str, total: Resources, _config: &SchedulerConfig) -> Self {
        let max_capacity = root.on_label(label).maximum.fraction().unwrap_or(1.0);
        Self {
            capacity: 1.0,
            max_capacity,
            abs_capacity: 1.0,
            abs_max_capacity: max_capacity,
            guaranteed: total,
            maximum: total,
        }
    }

    fn child_by_fractions(&self, capacity: f32, max_capacity: f32, total: Resources) -> Self {
        let abs_capacity = capacity * self.abs_capacity;
        let abs_max_capacity = max_capacity.max(0.0) * self.abs_max_capacity;
        let guaranteed = total.scaled(abs_capacity.into());
        let maximum = total.scaled(abs_max_capacity.into());
        Self { capacity, max_capacity, abs_capacity, abs_max_capacity, guaranteed, maximum }
    }

    fn child_by_amounts(&self, guaranteed: Resources, maximum: Resources, scale: Scale<'_>) -> Self {
        let part = |own, whole| Some(scale.divide(own, whole)).filter(|part| part.is_finite()).unwrap_or(0.0);
        let (capacity, max_capacity) = (part(&guaranteed, &self.guaranteed), part(&maximum, &self.maximum));
        Self { guaranteed, maximum, ..self.child_by_fractions(capacity, max_capacity, Resources::NONE) }
    }
}

/// The entitlements of a parent's live children, declared or not, in the order given.
///
/// Under `auto-create-child-queue` the earlier leaves take the template's guarantee while the parent's
/// lasts, and the later ones get none.
pub fn entitlements(
    parent: &CapacityQueueSpec,
    parent_entitlement: &Entitlement,
    children: &[&CapacityQueueSpec],
    label: &str,
    partition_total: Resources,
    config: &SchedulerConfig,
) -> Vec<Entitlement> {
    let family = Family {
        parent: parent_entitlement,
        parent_maximum: parent.on_label(label).maximum.absolute(),
        first_come: parent.auto_create.as_ref().is_some_and(|auto| auto.kind == AutoCreateKind::Legacy),
        written: children
            .iter()
            .map(|child| child.on_label(label))
            .map(|on| (on.capacity, on.maximum))
            .collect(),
        scale: config.calculator().on(&partition_total),
    };
    if config.as_capacity().is_none_or(|capacity| capacity.legacy_queue_mode) {
        family.by_queue()
    } else {
        family.by_resource(config.types.count())
    }
}

struct Family<'a> {
    parent: &'a Entitlement,
    parent_maximum: Option<Resources>,
    first_come: bool,
    /// Each child's capacity and maximum.
    written: Vec<(Amount, Amount)>,
    scale: Scale<'a>,
}

impl Family<'_> {
    /// The legacy mode, in which a queue has one mode for all resources.
    fn by_queue(&self) -> Vec<Entitlement> {
        let capacities = || self.written.iter().map(|(capacity, _)| capacity);
        let weights: f32 = capacities().filter_map(Amount::weight).sum();
        let promised: Resources = capacities().filter_map(Amount::absolute).sum();
        let mut taken = 0.0;
        let mut entitle = |&(capacity, maximum): &(Amount, Amount)| {
            let child = match capacity.absolute() {
                Some(amount) => self.by_amount(amount, maximum.absolute(), promised),
                None => {
                    let by_weight = capacity.weight().filter(|_| weights > 1e-6).map(|own| own / weights);
                    let fraction = by_weight.or(capacity.fraction()).unwrap_or(0.0);
                    self.parent.child_by_fractions(
                        fraction,
                        maximum.fraction().unwrap_or(1.0),
                        *self.scale.cluster,
                    )
                }
            };
            if self.first_come && taken + child.capacity > 1.0 + ROUNDING_SLACK {
                return Entitlement {
                    capacity: 0.0,
                    abs_capacity: 0.0,
                    guaranteed: Resources::NONE,
                    ..child
                };
            }
            taken += child.capacity;
            child
        };
        self.written.iter().map(&mut entitle).collect()
    }

    fn by_amount(&self, amount: Resources, maximum: Option<Resources>, promised: Resources) -> Entitlement {
        let available = self.parent.guaranteed;
        let overpromised = !self.first_come && self.scale.compare(&available, &promised).is_lt();
        let guaranteed = Resources(array::from_fn(|kind| match promised[kind] {
            sum if overpromised && sum > 0 => {
                (amount[kind] as f32 * (available[kind] as f32 / sum as f32)) as i64
            }
            _ => amount[kind],
        }));
        let ceiling = self.parent_maximum.unwrap_or(self.parent.maximum);
        let maximum = maximum.filter(|own| self.scale.compare(own, &ceiling).is_le()).unwrap_or(ceiling);
        self.parent.child_by_amounts(guaranteed, maximum, self.scale)
    }

    /// Each resource on its own: amounts first, percentages of what is left, then weights on the remainder.
    fn by_resource(&self, kinds: usize) -> Vec<Entitlement> {
        let mut amounts = vec![(Resources::NONE, Resources::NONE); self.written.len()];
        for kind in 0..kinds {
            let shares: Vec<Share> = self.written.iter().map(|(capacity, _)| capacity.share(kind)).collect();
            let (promised, weights) =
                shares.iter().fold((0_i64, 0.0), |(promised, weights), share| match *share {
                    Share::Absolute(amount) => (promised.saturating_add(amount), weights),
                    Share::Weight(weight) => (promised, weights + f64::from(weight)),
                    Share::Percent(_) => (promised, weights),
                });
            let (whole, cluster) = (self.parent.guaranteed[kind], self.scale.cluster[kind] as f64);
            let fit = if promised > whole && !self.first_come { whole as f32 / promised as f32 } else { 1.0 };
            let mut left = whole;
            for turn in 0..3 {
                let pool = left as f64;
                // Hadoop goes by way of the cluster's total, which decides how the last unit rounds.
                let pool_share = whole as f64 / cluster * (pool / whole as f64);
                for (child, share) in shares.iter().enumerate() {
                    let wanted = match (turn, *share) {
                        (0, Share::Absolute(amount)) => f64::from(fit) * amount as f64,
                        (1, Share::Percent(percent)) => cluster * (pool_share * f64::from(percent) / 100.0),
                        (2, Share::Weight(weight)) if f64::from(weight) == weights && weight > 0.0 => pool,
                        (2, Share::Weight(weight)) => {
                            (cluster * (pool_share * (f64::from(weight) / weights))).round()
                        }
                        _ => continue,
                    };
                    let (guaranteed, maximum) = &mut amounts[child];
                    maximum[kind] = self.maximum_in(kind, self.written[child].1.share(kind));
                    let has_memory = kind == MEMORY || guaranteed.mb() > 0;
                    guaranteed[kind] = match (wanted as i64).min(maximum[kind]) {
                        wanted if !has_memory || (self.first_come && wanted > left) => 0,
                        wanted => wanted.min(left),
                    };
                    left -= guaranteed[kind];
                }
            }
        }
        let entitle = |(guaranteed, maximum)| self.parent.child_by_amounts(guaranteed, maximum, self.scale);
        amounts.into_iter().map(entitle).collect()
    }

    /// A maximum that comes to zero means the parent's.
    fn maximum_in(&self, kind: usize, share: Share) -> i64 {
        let (ceiling, cluster) = (self.parent.maximum[kind], self.scale.cluster[kind] as f64);
        let own = match share {
            Share::Absolute(amount) => amount,
            Share::Percent(percent) if percent < 100.0 => {
                (cluster * (ceiling as f64 / cluster * f64::from(percent) / 100.0)) as i64
            }
            Share::Percent(_) | Share::Weight(_) => 0,
        };
        if own <= 0 { ceiling } else { own.min(ceiling) }
    }
}

/// A leaf's limits on apps. `abs_capacity` is its largest over all partitions.
pub fn app_limits(spec: &CapacityQueueSpec, abs_capacity: f32, config: &SchedulerConfig) -> AppLimits {
    let max_apps = spec.max_apps.unwrap_or_else(|| {
        let Some(capacity) = config.as_capacity() else { return u32::MAX };
        let base = capacity.global_queue_max_apps.map_or(capacity.max_apps, |all| all.min(capacity.max_apps));
        let is_flat = capacity.global_queue_max_apps.is_some() && !spec.absolute;
        // A share that is derived from amounts is unknown until there are nodes, and apps may come first.
        let is_derived = spec.absolute || !capacity.legacy_queue_mode;
        let is_promised = spec.capacities.values().any(|on| on.capacity != Amount::Percent(0.0));
        let awaits_nodes = is_derived && is_promised && abs_capacity == 0.0;
        if is_flat || awaits_nodes { base } else { (base as f32 * abs_capacity) as u32 }
    });
    let share = (max_apps as f32 * (spec.min_user_limit_percent / 100.0) * spec.user_limit_factor) as u32;
    let max_apps_per_user = match config.rules {
        _ if spec.user_limit_factor == -1.0 => max_apps,
        Rules::Hadoop3 => share.min(max_apps),
        Rules::Classic => share,
    };
    AppLimits { max_apps, max_apps_per_user }
}
