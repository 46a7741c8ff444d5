//! The limits that apply when a Capacity app is handed space that preemption cleared for it.

use super::user_limit;
use super::user_limit::{UserLimit, UserSet};
use crate::Resources;
use crate::config::CapacityQueueSpec;
use crate::container::Generation;
use crate::leaf::{Choice, LeafQueue};
use crate::offer::Offer;

/// The app's reservations that must go for the container to be within its limits. `None` if even all of them
/// are not enough.
pub(crate) fn reservations_to_release(
    leaf: &LeafQueue,
    spec: &CapacityQueueSpec,
    choice: &Choice,
    offer: &Offer,
) -> Option<Vec<Generation>> {
    let (cluster, app, partition) = (&*leaf.context.cluster, &leaf.apps[choice.slot], offer.node.partition);
    let user = leaf.user_of(app);
    let limit = UserLimit::new(leaf, spec, partition, UserSet::Asking).of(user, cluster);
    let is_within = |released: Resources| {
        user_limit::check(cluster, limit, user.usage[partition].held() - released).is_ok()
            && cluster.config.calculator().fits(&(choice.size - released), &offer.room)
    };
    let mut own: Vec<_> =
        app.reservations.iter().filter(|(_, (_, held))| held.partition == partition).collect();
    own.sort_by_key(|&(&node, (key, _))| (*key == choice.key, node == offer.node.info.generation));
    let (mut given_up, mut released) = (Vec::new(), Resources::NONE);
    while !is_within(released) {
        let (&node, (_, held)) = own.pop()?;
        given_up.push(node);
        released += held.size;
    }
    Some(given_up)
}
