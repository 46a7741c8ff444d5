//! The nodes that do not start containers just now.
//!
//! A blacklist names hosts, and would bar a sound agent beside a dead one. So grants on such a node are held
//! unused for a while instead, which sends the next grants elsewhere.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use heddle_policy::ContainerId;

const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(10);
/// How long a run tries when every node fails, and when others exist but offer nothing.
const PATIENCE_WITH_ALL: Duration = Duration::from_secs(60);
const PATIENCE_WITH_SOME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Nodes {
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
    rests_until: Instant,
}

impl Nodes {
    /// Notes a start that failed, and says whether that is news.
    pub fn fail(&mut self, node: &str, now: Instant) -> bool {
        let earlier = self.failing.get(node).filter(|it| now < it.rests_until + PATIENCE_WITH_ALL);
        let since = earlier.map(|it| it.since);
        let rest = since.map_or(Duration::ZERO, |since| now - since).clamp(SHORTEST_REST, LONGEST_REST);
        self.failing
            .insert(node.to_owned(), Failing { since: since.unwrap_or(now), rests_until: now + rest });
        since.is_none()
    }

    /// Notes a refusal. With no other node to turn to, there is nothing to wait for.
    pub fn refuse(&mut self, node: &str, now: Instant) {
        self.fail(node, now);
        if self.failing.len() >= self.count {
            self.failing.values_mut().for_each(|failing| failing.rests_until = now);
        }
    }

    pub fn note_work(&mut self, now: Instant) {
        self.worked_at = Some(now);
    }

    /// The node has started a container, or has left the cluster.
    pub fn forget(&mut self, node: &str) {
        self.failing.remove(node);
    }

    pub fn rests(&self, node: &str, now: Instant) -> bool {
        self.failing.get(node).is_some_and(|failing| now < failing.rests_until)
    }

    pub fn hold(&mut self, node: String, container: ContainerId) {
        self.held.push((node, container));
    }

    /// The held containers that have served their purpose.
    pub fn release(&mut self, is_any_waiting: bool, now: Instant) -> Vec<ContainerId> {
        let held = std::mem::take(&mut self.held).into_iter();
        let (kept, done) = held.partition(|(node, _)| is_any_waiting && self.rests(node, now));
        self.held = kept;
        Vec::into_iter(done).map(|(_, container)| container).collect()
    }

    /// Whether `node` has been failing for too long, with nothing working elsewhere.
    pub fn is_hopeless(&self, node: &str, now: Instant) -> bool {
        let patience = if self.failing.len() >= self.count { PATIENCE_WITH_ALL } else { PATIENCE_WITH_SOME };
        let since = self.failing.get(node).map(|it| self.worked_at.unwrap_or(it.since).max(it.since));
        since.is_some_and(|since| now - since >= patience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_on_a_failing_node_are_held_until_it_has_rested_or_nothing_waits() {
        let container = heddle_policy::AppId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, 1);
        let (mut nodes, now) = (Nodes { count: 2, ..Default::default() }, Instant::now());
        assert!(nodes.fail("a:1", now) && !nodes.fail("a:1", now));
        assert!(nodes.rests("a:1", now) && !nodes.rests("a:2", now));

        nodes.hold("a:1".into(), container);
        assert_eq!(nodes.release(true, now), []);
        assert_eq!(nodes.release(true, now + SHORTEST_REST), [container]);
        nodes.hold("a:1".into(), container);
        assert_eq!(nodes.release(false, now), [container]);
    }

    #[test]
    fn a_run_gives_up_soon_only_if_no_node_is_left_and_never_while_one_works() {
        let began = Instant::now();
        let gives_up_after = |count, works: bool| {
            let mut nodes = Nodes { count, ..Default::default() };
            (0..2000).step_by(10).find(|&seconds| {
                let now = began + Duration::from_secs(seconds);
                works.then(|| nodes.note_work(now));
                nodes.fail("a:1", now);
                nodes.is_hopeless("a:1", now)
            })
        };
        assert_eq!(gives_up_after(1, false), Some(60));
        assert_eq!(gives_up_after(2, false), Some(600));
        assert_eq!(gives_up_after(2, true), None);
    }
}
