//! The nodes that do not start containers just now.
//!
//! A blacklist names hosts, and would bar a sound agent beside a dead one. So grants on such a node are held
//! unused for a while instead, which sends the next grants elsewhere.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use heddle_policy::ContainerId;

const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// How long a run tries when every node fails, and when others exist but offer nothing.
const MAX_WAIT_ALL_FAILING: Duration = Duration::from_secs(60);
const MAX_WAIT_SOME_FAILING: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct NodeBackoff {
    /// How many the cluster has.
    pub count: usize,
    failing: HashMap<String, Failing>,
    /// With the node of each.
    held: Vec<(String, ContainerId)>,
    /// When a container was last known to work, on any node.
    worked_at: Option<Instant>,
}

struct Failing {
    since: Instant,
    backoff_until: Instant,
}

impl NodeBackoff {
    /// Notes a start that failed, and says whether it is the first in a row.
    pub fn fail(&mut self, node: &str, now: Instant) -> bool {
        let earlier = self.failing.get(node).filter(|it| now < it.backoff_until + MAX_WAIT_ALL_FAILING);
        let since = earlier.map(|it| it.since);
        let backoff = since.map_or(Duration::ZERO, |since| now - since).clamp(MIN_BACKOFF, MAX_BACKOFF);
        self.failing
            .insert(node.to_owned(), Failing { since: since.unwrap_or(now), backoff_until: now + backoff });
        since.is_none()
    }

    /// Notes a refusal. With no other node to turn to, there is nothing to wait for.
    pub fn refuse(&mut self, node: &str, now: Instant) {
        self.fail(node, now);
        if self.failing.len() >= self.count {
            self.failing.values_mut().for_each(|failing| failing.backoff_until = now);
        }
    }

    pub fn note_success(&mut self, now: Instant) {
        self.worked_at = Some(now);
    }

    /// The node has started a container, or has left the cluster.
    pub fn forget(&mut self, node: &str) {
        self.failing.remove(node);
    }

    pub fn is_backing_off(&self, node: &str, now: Instant) -> bool {
        self.failing.get(node).is_some_and(|failing| now < failing.backoff_until)
    }

    pub fn hold(&mut self, node: String, container: ContainerId) {
        self.held.push((node, container));
    }

    /// The held containers that have served their purpose.
    pub fn release(&mut self, is_any_waiting: bool, now: Instant) -> Vec<ContainerId> {
        let held = std::mem::take(&mut self.held).into_iter();
        let (kept, done) = held.partition(|(node, _)| is_any_waiting && self.is_backing_off(node, now));
        self.held = kept;
        Vec::into_iter(done).map(|(_, container)| container).collect()
    }

    /// Whether `node` has been failing for too long, with nothing working elsewhere.
    pub fn has_failed_too_long(&self, node: &str, now: Instant) -> bool {
        let max_wait =
            if self.failing.len() >= self.count { MAX_WAIT_ALL_FAILING } else { MAX_WAIT_SOME_FAILING };
        let since = self.failing.get(node).map(|it| self.worked_at.unwrap_or(it.since).max(it.since));
        since.is_some_and(|since| now - since >= max_wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_on_a_failing_node_are_held_until_it_has_rested_or_nothing_waits() {
        let container = heddle_policy::AppId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, 1);
        let (mut nodes, now) = (NodeBackoff { count: 2, ..Default::default() }, Instant::now());
        assert!(nodes.fail("a:1", now) && !nodes.fail("a:1", now));
        assert!(nodes.is_backing_off("a:1", now) && !nodes.is_backing_off("a:2", now));

        nodes.hold("a:1".into(), container);
        assert_eq!(nodes.release(true, now), []);
        assert_eq!(nodes.release(true, now + MIN_BACKOFF), [container]);
        nodes.hold("a:1".into(), container);
        assert_eq!(nodes.release(false, now), [container]);
    }

    #[test]
    fn a_run_gives_up_soon_only_if_no_node_is_left_and_never_while_one_works() {
        let began = Instant::now();
        let gives_up_after = |count, works: bool| {
            let mut nodes = NodeBackoff { count, ..Default::default() };
            (0..2000).step_by(10).find(|&seconds| {
                let now = began + Duration::from_secs(seconds);
                works.then(|| nodes.note_success(now));
                nodes.fail("a:1", now);
                nodes.has_failed_too_long("a:1", now)
            })
        };
        assert_eq!(gives_up_after(1, false), Some(60));
        assert_eq!(gives_up_after(2, false), Some(600));
        assert_eq!(gives_up_after(2, true), None);
    }
}
