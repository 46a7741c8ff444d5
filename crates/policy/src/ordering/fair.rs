//! The three orders of the Fair scheduler: `fair`, `drf` and `fifo`.

use crate::Resources;
use crate::app::SchedulerApp;
use crate::config::{FairPolicy, Rules};
use crate::context::ClusterContext;
use crate::rank::{Rank, ascending};
use crate::resources::{MAX_KINDS, MEMORY, VCORES};

/// A queue or an app among its siblings.
#[derive(Clone, Copy, Debug)]
pub struct Schedulable<'a> {
    pub used: &'a Resources,
    pub demand: &'a Resources,
    pub minimum: &'a Resources,
    pub weight: f32,
    pub start: u64,
    /// Its place by name.
    pub tie: u64,
}

#[inline]
pub fn rank(member: &Schedulable<'_>, policy: FairPolicy, cluster: &ClusterContext) -> Rank {
    let (class, figures) = match policy {
        FairPolicy::Fair => by_memory(member, cluster.config.rules),
        FairPolicy::Drf => by_dominant_share(member, &cluster.total, cluster.config.types.count()),
        FairPolicy::Fifo => (0, [0; 4]),
    };
    Rank { class, figures, start: member.start, tie: member.tie }
}

#[inline]
pub(crate) fn of_app(app: &SchedulerApp, policy: FairPolicy, cluster: &ClusterContext) -> Rank {
    let member = Schedulable {
        used: &app.allocated(),
        demand: &app.fair.demand,
        minimum: &Resources::NONE,
        weight: app.fair.weight,
        start: app.started(),
        tie: app.id.number.into(),
    };
    rank(&member, policy, cluster)
}

/// The classic rules have no step for zero demand, and weight does not part equally needy members.
#[inline]
fn by_memory(member: &Schedulable<'_>, rules: Rules) -> (u8, [u64; 4]) {
    let (used, owed) = (member.used.mb(), member.minimum.mb().min(member.demand.mb()));
    let is_needy = used < owed;
    let is_idle = rules == Rules::Hadoop3 && member.demand.mb() == 0;
    let need = if is_needy { ascending(used as f64 / owed as f64) } else { 0 };
    let (weightless, by_weight) = match f64::from(member.weight) {
        _ if is_needy && rules == Rules::Classic => (0, 0),
        weight if weight > 0.0 => (0, ascending(used as f64 / weight)),
        _ => (1, ascending(used as f64)),
    };
    (u8::from(is_idle) << 1 | u8::from(!is_needy), [need, weightless, by_weight, 0])
}

fn by_dominant_share(member: &Schedulable<'_>, cluster: &Resources, kinds: usize) -> (u8, [u64; 4]) {
    let Schedulable { used, minimum, weight, .. } = *member;
    let dominant = by_share(used, cluster, kinds)[0].0;
    if used[dominant] < minimum[dominant] {
        (0, dominant_first(used, cluster, kinds, |kind, _| used[kind] as f64 / minimum[kind] as f64))
    } else if weight > 0.0 {
        (1, dominant_first(used, cluster, kinds, |_, share| share / f64::from(weight)))
    } else {
        (2, [0; 4])
    }
}

/// Each resource with its share of the cluster, largest first and in the order declared on a tie.
#[inline]
fn by_share(used: &Resources, cluster: &Resources, kinds: usize) -> [(usize, f64); MAX_KINDS] {
    let mut shares = [(MEMORY, 0.0); MAX_KINDS];
    for (kind, slot) in shares[..kinds].iter_mut().enumerate() {
        let share = if used[kind] == 0 { 0.0 } else { used[kind] as f64 / cluster[kind] as f64 };
        *slot = (kind, if kinds > VCORES + 1 { f64::from(share as f32) } else { share });
    }
    shares[..kinds].sort_by(|left, right| right.1.total_cmp(&left.1));
    shares
}

/// One `figure` for each resource, the dominant one first. Hadoop compares two resources in 64 bits
/// and more in 32, which decides what is a tie.
pub(crate) fn dominant_first(
    used: &Resources,
    cluster: &Resources,
    kinds: usize,
    figure: impl Fn(usize, f64) -> f64,
) -> [u64; 4] {
    let mut figures = [0; 4];
    for (position, &(kind, share)) in by_share(used, cluster, kinds)[..kinds].iter().enumerate() {
        let figure = figure(kind, share);
        if kinds <= VCORES + 1 {
            figures[position] = ascending(figure);
        } else if figure > 0.0 {
            figures[position / 2] |= u64::from((figure as f32).to_bits()) << (32 * (1 - position % 2));
        }
    }
    figures
}
