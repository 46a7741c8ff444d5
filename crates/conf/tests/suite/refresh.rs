//! What a running scheduler refuses in files that are valid by themselves.

use heddle_policy::config::{LiveQueue, QueueState, check_refresh};
use heddle_testing::folder::{Folder, ONE_QUEUE, queue};

const TWO_QUEUES: &str = "C.root.queues=a,b; C.root.a.capacity=100";

/// The faults in going from `TWO_QUEUES`, with `root.b` in this condition, to `after`.
fn faults(state: QueueState, has_apps: bool, after: &Folder) -> Vec<String> {
    let before = Folder::capacity(TWO_QUEUES).accepted();
    let spec = Some(queue(&before, "root.b"));
    let live = [LiveQueue { path: "root.b", is_leaf: true, is_dynamic: false, state, has_apps, spec }];
    check_refresh(&live, &before.scheduler, &after.accepted().scheduler)
        .into_iter()
        .map(|it| it.message)
        .collect()
}

#[test]
fn a_queue_is_removed_only_when_stopped_and_empty_or_with_draining_on() {
    let removed = |more| Folder::capacity(&format!("{ONE_QUEUE}; {more}"));
    assert!(
        faults(QueueState::Running, false, &removed(""))[0].contains("heddle.scheduler.drain-removed-queues")
    );
    assert_eq!(faults(QueueState::Draining, true, &removed("C.root.b.state=STOPPED")).len(), 1);
    assert!(faults(QueueState::Stopped, false, &removed("")).is_empty());
    assert!(faults(QueueState::Running, false, &removed("C.root.b.state=STOPPED")).is_empty());
    assert!(
        faults(QueueState::Running, true, &removed("heddle.scheduler.drain-removed-queues=true")).is_empty()
    );
}

#[test]
fn a_running_leaf_keeps_its_shape_and_its_largest_container() {
    let fault = |more| {
        faults(QueueState::Running, false, &Folder::capacity(&format!("{TWO_QUEUES}; {more}"))).concat()
    };
    assert!(fault("C.root.b.queues=x").contains("Can not convert the leaf queue"));
    assert!(fault("C.root.b.maximum-allocation-mb=2048").contains("can not be decreased"));
    assert_eq!(fault("C.root.b.queues=x; C.root.b.state=STOPPED"), "");
}

#[test]
fn the_scheduler_and_the_resource_types_change_only_with_a_restart() {
    for after in [Folder::fair("", ""), Folder::capacity(TWO_QUEUES).site("yarn.resource-types=disk")] {
        assert!(faults(QueueState::Running, false, &after).concat().contains("needs a restart"));
    }
}
