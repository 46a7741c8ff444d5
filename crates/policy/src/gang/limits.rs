//! What a gang must fit in: each queue's maximum, its user's limit, and the nodes.

use std::sync::Arc;

use super::{Bound, Need, Share, Stand};
use crate::books::Books;
use crate::capacity::user_limit;
use crate::container::Container;
use crate::reason::{Blocked, Reason};
use crate::{Name, Partition, QueueId, Resources};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scope {
    Queue(QueueId, Partition),
    User(QueueId, Partition, Name),
}

/// An AM that has its container.
#[derive(Debug)]
pub(super) struct Master {
    pub container: Arc<Container>,
    pub leaf: QueueId,
    pub user: Name,
    pub partition: Partition,
    /// Its node's position among the sites.
    pub site: usize,
}

impl Scope {
    pub fn place(&self) -> (QueueId, Partition) {
        let (Self::Queue(queue, partition) | Self::User(queue, partition, _)) = self;
        (*queue, *partition)
    }

    pub fn counts(&self, books: &Books, master: &Master) -> bool {
        self.place().1 == master.partition
            && match self {
                Self::Queue(queue, _) => books.tree.lineage(master.leaf).any(|id| id == *queue),
                Self::User(leaf, _, user) => (master.leaf, &master.user) == (*leaf, user),
            }
    }
}

/// One limit, and the part of the gang that counts against it.
#[derive(Debug)]
pub(super) struct Limit<'a> {
    pub scope: Scope,
    pub share: &'a Share,
}

impl<'a> Limit<'a> {
    pub fn all(books: &Books, need: &'a Need, leaf: QueueId, user: &Name) -> Vec<Self> {
        let mut limits = Vec::new();
        for share in &need.shares {
            let queues = books.bounds_of_claims(leaf, share.partition);
            let scopes = queues.map(|queue| Scope::Queue(queue, share.partition));
            let own = share.user.as_ref().map(|_| Scope::User(leaf, share.partition, user.clone()));
            limits.extend(scopes.chain(own).map(|scope| Self { scope, share }));
        }
        limits
    }

    pub fn used(&self, books: &Books) -> Resources {
        match (&self.scope, &self.share.user) {
            (Scope::User(..), Some(user)) => user.used,
            _ => books.tree[self.scope.place().0].used(self.share.partition),
        }
    }

    /// Whether the gang is within the limit while `others` count against it too.
    pub fn check(&self, books: &Books, others: Resources) -> Result<(), Stand> {
        if let (Scope::User(..), Some(user)) = (&self.scope, &self.share.user) {
            let outcome = user_limit::check(books.tree.cluster(), user.limit, others + user.all_but_last);
            return outcome.map_err(|_| Stand {
                blocked: Blocked::amounts(Reason::UserLimit, user.limit, user.used),
                bound: Bound::User { is_ceiling: user.is_ceiling },
            });
        }
        let (queue, partition) = (&books.tree[self.scope.place().0], self.share.partition);
        let maximum = queue.entitlements[partition].maximum;
        if books.config().calculator().fits(&(others + self.share.total), &maximum) {
            return Ok(());
        }
        let blocked = Blocked::amounts(Reason::QueueMaximum, maximum, queue.used(partition));
        Err(Stand { blocked, bound: Bound::Queue(queue.path.clone(), partition) })
    }
}
