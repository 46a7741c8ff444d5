//! Which queues exist: those of the configuration, those made on demand, and those on their way out.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::{Queue, QueueTree};
use crate::config::{
    Amount, AutoCreateKind, CapacityQueueSpec, CreateError, DEFAULT_QUEUE_PATH, FairQueueSpec, LiveQueue,
    QueueState, ROOT, SchedulerConfig, SchedulerKind, short_name,
};
use crate::context::ClusterContext;
use crate::spec::QueueSpec;
use crate::{Millis, Name, Partition, QueueId};

/// A queue as the configuration declares it.
struct Declared {
    path: Name,
    spec: QueueSpec,
    is_leaf: bool,
    children: Vec<Self>,
}

impl Declared {
    fn root(config: &SchedulerConfig) -> Self {
        match &config.kind {
            SchedulerKind::Capacity(capacity) => Self::capacity(capacity.root.clone()),
            SchedulerKind::Fair(fair) => Self::fair(fair.root.clone()),
            SchedulerKind::Fifo(fifo) => {
                let spec = QueueSpec::Fifo(Arc::new(fifo.clone()));
                let only = Self {
                    path: DEFAULT_QUEUE_PATH.into(),
                    spec: spec.clone(),
                    is_leaf: true,
                    children: Vec::new(),
                };
                Self { path: ROOT.into(), spec, is_leaf: false, children: vec![only] }
            }
        }
    }

    fn capacity(mut spec: CapacityQueueSpec) -> Self {
        let children = std::mem::take(&mut spec.children).into_iter().map(Self::capacity).collect();
        Self {
            path: spec.path.clone(),
            is_leaf: !spec.is_parent,
            children,
            spec: QueueSpec::Capacity(Arc::new(spec)),
        }
    }

    fn fair(mut spec: FairQueueSpec) -> Self {
        let children = std::mem::take(&mut spec.children).into_iter().map(Self::fair).collect();
        Self {
            path: spec.path.clone(),
            is_leaf: !spec.is_parent,
            children,
            spec: QueueSpec::Fair(Arc::new(spec)),
        }
    }
}

impl QueueTree {
    pub(crate) fn new(cluster: ClusterContext) -> Self {
        let (root, now) = (Declared::root(&cluster.config), cluster.started);
        let mut tree = Self {
            cluster: Arc::new(cluster),
            queues: Slab::new(),
            by_path: FxHashMap::default(),
            by_name: FxHashMap::default(),
            exhausted: None,
            awaits_reshape: false,
        };
        tree.add(None, root.path.clone(), root.spec.clone(), false, now);
        tree.graft(QueueId::ROOT, root, false, now);
        tree
    }

    pub(crate) fn size(&self) -> usize {
        self.queues.len()
    }

    pub(crate) fn live_queues(&self) -> Vec<LiveQueue<'_>> {
        let live = self.below(QueueId::ROOT).into_iter().map(|id| &self[id]).map(|queue| LiveQueue {
            path: &queue.path,
            is_leaf: queue.is_leaf,
            is_dynamic: queue.is_dynamic || queue.is_removed,
            state: queue.state(),
            has_apps: queue.apps > 0,
            spec: queue.spec.capacity(),
        });
        live.collect()
    }

    /// Takes on a configuration that `check_refresh` has passed. [`Self::entitle`] must follow.
    pub(crate) fn reshape(&mut self, config: Arc<SchedulerConfig>, now: Millis) {
        let root = Declared::root(&config);
        self.cluster = Arc::new(ClusterContext { config, ..ClusterContext::clone(&self.cluster) });
        self.awaits_reshape = false;
        self.graft(QueueId::ROOT, root, true, now);
    }

    fn graft(&mut self, id: QueueId, declared: Declared, existed: bool, now: Millis) {
        let queue = &mut self[id];
        (queue.spec, queue.is_dynamic, queue.is_removed) = (declared.spec, false, false);
        self.take_configured_state(id);
        let listed: FxHashSet<Name> = declared.children.iter().map(|child| child.path.clone()).collect();
        for child in declared.children {
            let found = self.find(&child.path);
            match found {
                Some(live) if self[live].is_leaf == child.is_leaf => self.graft(live, child, true, now),
                Some(live) if self[live].apps > 0 => self.awaits_reshape = true,
                _ => {
                    found.inspect(|&live| self.remove(live));
                    let made = self.add(Some(id), child.path.clone(), child.spec.clone(), child.is_leaf, now);
                    self.graft(made, child, false, now);
                }
            }
        }
        let mut children = self[id].children.clone();
        if existed && self[id].spec.capacity().is_some_and(|spec| !spec.has_legacy_auto_create()) {
            sort_as_a_java_hash_map(&mut children, |&child| &self[child].path);
            self[id].children.clone_from(&children);
        }
        for child in children {
            if !listed.contains(&self[child].path) {
                self.keep_undeclared(child, id);
            }
        }
    }

    /// Stopping spreads to all descendants. A queue that the file is silent about keeps its state.
    fn take_configured_state(&mut self, id: QueueId) {
        match self[id].spec.capacity().and_then(|spec| spec.state) {
            Some(QueueState::Running) => self[id].is_stopped = false,
            Some(_) => self.below(id).into_iter().for_each(|below| self[below].is_stopped = true),
            None => {}
        }
    }

    /// Fair keeps such a queue as one made on demand. Capacity keeps only those that were.
    fn keep_undeclared(&mut self, id: QueueId, parent: QueueId) {
        let queue = &self[id];
        let is_fair = queue.spec.fair().is_some();
        match self.child_spec(&self[parent].spec, short_name(&queue.path), !queue.is_leaf) {
            Ok(spec) if is_fair || (queue.is_dynamic && !self[parent].is_removed) => {
                (self[id].spec, self[id].is_dynamic, self[id].is_removed) = (spec, true, false);
            }
            _ if is_fair => self[id].is_dynamic = true,
            _ if queue.apps == 0 => return self.remove(id),
            _ => (self[id].spec, self[id].is_removed) = (without_guarantee(&queue.spec), true),
        }
        for child in self[id].children.clone() {
            self.keep_undeclared(child, id);
        }
    }

    /// The settings of a queue made on demand.
    pub(crate) fn child_spec(
        &self,
        parent: &QueueSpec,
        name: &str,
        is_parent: bool,
    ) -> Result<QueueSpec, CreateError> {
        Ok(match (&self.cluster.config.kind, parent) {
            (SchedulerKind::Capacity(config), QueueSpec::Capacity(live)) => {
                let parent = config.root.find(&live.path).filter(|spec| spec.is_parent).unwrap_or(live);
                QueueSpec::Capacity(Arc::new(config.dynamic_child(parent, name, is_parent)?))
            }
            (SchedulerKind::Fair(config), QueueSpec::Fair(parent)) => {
                QueueSpec::Fair(Arc::new(config.dynamic_child(parent, name, is_parent)?))
            }
            _ => return Err(CreateError::NotEnabled { parent: ROOT.into(), name: name.into() }),
        })
    }

    /// [`Self::entitle`] must follow.
    pub(crate) fn add_dynamic(
        &mut self,
        parent: QueueId,
        path: Name,
        spec: QueueSpec,
        is_leaf: bool,
        now: Millis,
    ) -> QueueId {
        let id = self.add(Some(parent), path, spec, is_leaf, now);
        self[id].is_dynamic = true;
        self.take_configured_state(id);
        id
    }

    /// Capacity breaks ties in the order of the list, and Fair by name.
    fn add(
        &mut self,
        parent: Option<QueueId>,
        path: Name,
        spec: QueueSpec,
        is_leaf: bool,
        now: Millis,
    ) -> QueueId {
        let by_name = spec.fair().is_some();
        let id = QueueId(self.queues.insert(Queue::new(path.clone(), spec, parent, is_leaf, now)) as u32);
        if let Some(parent) = parent {
            let position =
                self[parent].children.partition_point(|&sibling| !by_name || self[sibling].path < path);
            self[parent].children.insert(position, id);
            self[id].is_stopped = self[parent].is_stopped;
        }
        self.by_name.entry(short_name(&path).into()).or_default().push(path.clone());
        self.by_path.insert(path, id);
        id
    }

    fn remove(&mut self, top: QueueId) {
        if let Some(parent) = self[top].parent {
            self[parent].children.retain(|&child| child != top);
        }
        for id in self.below(top) {
            let path = self.queues.remove(id.index()).path;
            self.by_path.remove(&path);
            if let Some(paths) = self.by_name.get_mut(short_name(&path)) {
                paths.retain(|other| *other != path);
                if paths.is_empty() {
                    self.by_name.remove(short_name(&path));
                }
            }
        }
    }

    /// Removes the drained queues at and above a leaf, and says whether there were any.
    pub(crate) fn drop_if_drained(&mut self, leaf: QueueId) -> bool {
        let drained = self.lineage(leaf).take_while(|&id| self[id].is_removed && self[id].apps == 0).last();
        drained.inspect(|&top| self.remove(top)).is_some()
    }

    /// Removes the queues made on demand that have stood empty long enough. Says whether anything changed.
    pub(crate) fn sweep(&mut self, now: Millis) -> bool {
        let before = self.below(QueueId::ROOT);
        for &id in before.iter().rev() {
            if self.has_expired(id, now) {
                self.remove(id);
            } else {
                self.pass_guarantees_on(id);
            }
        }
        let reshapes = self.awaits_reshape;
        if reshapes {
            self.reshape(self.cluster.config.clone(), now);
        }
        reshapes || before != self.below(QueueId::ROOT)
    }

    fn has_expired(&self, id: QueueId, now: Millis) -> bool {
        let queue = &self[id];
        let idle_enough = || {
            let (Some(config), Some(spec)) = (self.cluster.config.as_capacity(), queue.spec.capacity())
            else {
                return true;
            };
            let maker = queue.parent.and_then(|parent| self[parent].spec.capacity()?.auto_create.as_ref());
            maker.is_some_and(|maker| maker.kind == AutoCreateKind::Flexible)
                && spec.auto_remove
                && now.saturating_sub(queue.last_busy) > config.auto_queue_expiry
        };
        queue.is_dynamic && queue.apps == 0 && queue.children.is_empty() && idle_enough()
    }

    /// Under `auto-create-child-queue` the earlier leaves have the guarantees. Once a busy leaf has none,
    /// the idle ones go to the back.
    fn pass_guarantees_on(&mut self, parent: QueueId) {
        let goes_without = |&child: &QueueId| {
            self[child].apps > 0 && self[child].entitlements[Partition::DEFAULT].capacity == 0.0
        };
        let has_template =
            self[parent].spec.capacity().is_some_and(CapacityQueueSpec::has_legacy_auto_create);
        if has_template && self[parent].children.iter().any(goes_without) {
            let mut children = self[parent].children.clone();
            children.sort_by_key(|&child| self[child].apps == 0);
            self[parent].children = children;
        }
    }
}

/// A draining queue may still borrow up to its old maximum.
fn without_guarantee(spec: &QueueSpec) -> QueueSpec {
    let Some(mut spec) = spec.capacity().cloned() else { return spec.clone() };
    spec.capacities.values_mut().for_each(|on| on.capacity = Amount::Percent(0.0));
    spec.absolute = false;
    QueueSpec::Capacity(Arc::new(spec))
}

/// A refresh leaves Hadoop's children in this order, and exact ties follow it.
fn sort_as_a_java_hash_map<'a, T>(items: &mut [T], key: impl Fn(&T) -> &'a Name) {
    let buckets = (items.len() * 4).div_ceil(3).next_power_of_two().max(16) as u32;
    items.sort_by_cached_key(|item| {
        let hash = key(item)
            .encode_utf16()
            .fold(0_u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ (hash >> 16)) % buckets
    });
}
