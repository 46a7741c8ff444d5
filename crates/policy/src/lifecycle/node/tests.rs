//! Races and savings that a cluster at rest never shows.

use std::mem::take;
use std::sync::Arc;

use super::*;
use crate::container::{Container, Generation, Locality, NodeInfo, Origin};
use crate::lifecycle::LifecycleSettings;
use crate::lifecycle::exit::Exit;
use crate::lifecycle::hosts::HostLists;
use crate::lifecycle::labels::Labels;
use crate::request::AskKey;
use crate::{AppId, Calculator, ContainerId, Millis, NodeId, Partition, Resources};

const APP: AppId = AppId { cluster_timestamp: 1, number: 1 };

#[derive(Default)]
struct TestContext {
    settings: LifecycleSettings,
    generations: u64,
    has_demand: bool,
    app_is_over: bool,
    info: Option<Arc<NodeInfo>>,
    /// Each report's finished containers, and whether it offered the node.
    reports: Vec<(usize, bool)>,
    handed_back: Vec<ContainerId>,
    events: usize,
}

impl NodeContext for TestContext {
    fn now(&self) -> Millis {
        0
    }
    fn wall_offset(&self) -> i64 {
        0
    }
    fn settings(&self) -> &LifecycleSettings {
        &self.settings
    }
    fn paused(&self) -> Millis {
        0
    }
    fn epoch(&self) -> u32 {
        0
    }
    fn replies_to(&self, _: AppId) -> Option<u64> {
        None
    }
    fn heartbeat_interval(&self) -> Millis {
        1000
    }
    fn host_lists(&self) -> Arc<HostLists> {
        Arc::default()
    }
    fn labels(&self) -> Arc<Labels> {
        Arc::default()
    }
    fn new_generation(&mut self) -> Generation {
        self.generations += 1;
        Generation(self.generations)
    }
    fn wants(&self, _: &Resources) -> bool {
        self.has_demand
    }
    fn is_over(&self, _: AppId) -> bool {
        self.app_is_over
    }
    fn newly_over(&mut self) -> Option<Vec<AppId>> {
        None
    }
    fn emit(&mut self, effect: NodeEffect<'_>) {
        match effect {
            NodeEffect::TellScheduler(_, NodeChange::Add { info, .. }) => self.info = Some(info),
            NodeEffect::TellScheduler(_, NodeChange::Report { finished, offer }) => {
                self.reports.push((finished.len(), offer))
            }
            NodeEffect::HandBack(grants) => self.handed_back.extend(grants.iter().map(|grant| grant.id)),
            NodeEffect::HandBackGrowth { grown, .. } => self.handed_back.push(grown.id),
            NodeEffect::ContainerEvents(events) => self.events += events.len(),
            _ => {}
        }
    }
}

struct Scene {
    node: RmNode,
    context: TestContext,
    response_id: i32,
}

impl Scene {
    fn new(has_demand: bool) -> Self {
        let node = RmNode::new(NodeId { host: "n1".into(), port: 1 });
        let mut scene =
            Self { node, context: TestContext { has_demand, ..TestContext::default() }, response_id: 0 };
        scene.register();
        scene
    }

    fn register(&mut self) {
        let registration = NodeRegistration::new(self.node.record().id.clone(), Resources::new(8192, 8));
        self.node.register(registration, &mut self.context).unwrap();
        self.response_id = 0;
    }

    fn beat(&mut self, running: &[ContainerId], finished: &[ContainerId]) -> HeartbeatReply {
        let finished = finished.iter().copied().map(Exit::success).collect();
        let report = NodeReport { running: running.into(), finished, ..NodeReport::default() };
        let beat = Heartbeat { response_id: self.response_id, report, withhold_offer: false };
        self.response_id += 1;
        self.node.heartbeat(beat, &mut self.context).unwrap()
    }

    fn grant(&self, sequence: u64) -> Arc<Container> {
        Arc::new(Container {
            id: APP.attempt(1).container(0, sequence),
            node: self.context.info.clone().unwrap(),
            size: Resources::new(1024, 1),
            key: AskKey::default(),
            locality: Locality::Any,
            is_am: false,
            granted_at: 0,
            version: 0,
            origin: Origin { partition: Partition::DEFAULT, relax_rack: true, relax_any: true },
        })
    }

    fn place(&mut self, sequence: u64) -> ContainerId {
        let grant = self.grant(sequence);
        self.node.commit(vec![grant.clone()], false, Calculator::Memory, &mut self.context);
        grant.id
    }
}

#[test]
fn an_idle_heartbeat_ends_at_its_node() {
    let mut scene = Scene::new(false);
    scene.beat(&[], &[]);
    assert_eq!(scene.context.reports, []);
}

#[test]
fn a_reserved_node_is_offered_even_when_nothing_else_is_wanted() {
    let mut scene = Scene::new(false);
    scene.node.commit(Vec::new(), true, Calculator::Memory, &mut scene.context);
    scene.beat(&[], &[]);
    assert_eq!(scene.context.reports, [(0, true)]);
}

#[test]
fn a_slow_allocator_has_one_offer_from_a_node_however_often_it_beats() {
    let mut scene = Scene::new(true);
    for _ in 0..5 {
        scene.beat(&[], &[]);
    }
    scene.node.offer_answered(Vec::new(), false, Calculator::Memory, &mut scene.context);
    assert_eq!(take(&mut scene.context.reports), [(0, true)]);
    scene.beat(&[], &[]);
    assert_eq!(scene.context.reports, [(0, true)]);
}

#[test]
fn room_that_is_freed_behind_an_offer_is_offered_as_soon_as_that_is_answered() {
    let mut scene = Scene::new(true);
    let task = scene.place(1);
    scene.beat(&[task], &[]);
    scene.beat(&[], &[task]);
    scene.node.offer_answered(Vec::new(), false, Calculator::Memory, &mut scene.context);
    assert_eq!(scene.context.reports, [(0, true), (1, false), (0, true)]);
}

#[test]
fn a_grant_for_a_node_that_has_left_and_come_back_is_handed_back() {
    let mut scene = Scene::new(true);
    scene.beat(&[], &[]);
    let late = scene.grant(1);
    scene.node.unregister(&mut scene.context);
    scene.register();
    scene.node.offer_answered(vec![late.clone()], false, Calculator::Memory, &mut scene.context);
    assert_eq!(scene.context.handed_back, [late.id]);
    assert_eq!((scene.context.events, scene.node.record().containers), (0, 0));
}

#[test]
fn a_container_that_is_evicted_and_reported_finished_twice_ends_once() {
    let mut scene = Scene::new(false);
    let task = scene.place(1);
    scene.node.evict(vec![Exit::success(task)], &mut scene.context);
    scene.beat(&[], &[task, task]);
    assert_eq!((scene.context.events, scene.node.record().used), (2, Resources::NONE));
    assert_eq!(scene.context.reports, []);
}

#[test]
fn listing_one_container_twice_does_not_hide_that_another_is_gone() {
    let mut scene = Scene::new(false);
    let (first, second) = (scene.place(1), scene.place(2));
    scene.beat(&[first, second], &[]);
    scene.beat(&[first, first], &[]);
    assert_eq!(scene.node.containers().iter().map(|held| held.id).collect::<Vec<_>>(), [first]);
}

#[test]
fn a_node_that_missed_the_list_of_ended_applications_still_cleans_up() {
    let mut scene = Scene::new(false);
    let task = scene.place(1);
    assert_eq!(scene.beat(&[], &[task]).orders().clean_up, []);
    scene.context.app_is_over = true;
    assert_eq!(scene.beat(&[], &[]).orders().clean_up, [APP]);
    assert_eq!(scene.beat(&[], &[]).orders().clean_up, []);
}

#[test]
fn grants_that_no_longer_fit_after_a_resize_are_handed_back() {
    let mut scene = Scene::new(true);
    let grants = [1, 2, 3].map(|sequence| scene.grant(sequence));
    scene.node.resize(Resources::new(2560, 8), &mut scene.context).unwrap();
    scene.node.commit(grants.to_vec(), false, Calculator::Memory, &mut scene.context);
    assert_eq!(scene.context.handed_back, [grants[2].id]);
    assert_eq!((scene.context.events, scene.node.free()), (2, Resources::new(512, 6)));
}

#[test]
fn a_grant_is_checked_only_in_the_resources_that_the_calculator_counts() {
    for (calculator, kept) in [(Calculator::Memory, 2), (Calculator::Dominant, 1)] {
        let mut scene = Scene::new(true);
        scene.node.resize(Resources::new(8192, 1), &mut scene.context).unwrap();
        scene.node.commit(vec![scene.grant(1), scene.grant(2)], false, calculator, &mut scene.context);
        assert_eq!(scene.node.record().containers, kept);
    }
}
