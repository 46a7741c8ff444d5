//! A whole cluster of real actors under seeded faults: lost, repeated and reordered messages, deaths of
//! nodes and AMs, silent agents, steps of the wall clock, changes of every kind, a failing store and crashes.
//! A seed always plays the same way.

mod changes;
mod clients;
pub mod disk;
mod masters;
mod network;
mod nodes;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use world::World;

/// `HEDDLE_FAULT_SEEDS=0..10000` plays others, and `HEDDLE_FAULT_TRACE=1` prints every event.
fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("HEDDLE_FAULT_SEEDS") else { return 0..300 };
    let (first, end) = text.split_once("..").expect("write the seeds as 0..100");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Returns everything that happened.
fn play(seed: u64) -> Vec<String> {
    let played =
        catch_unwind(|| actix::System::new().block_on(async { World::new(seed).await.play().await }));
    played.unwrap_or_else(|_| {
        panic!("replay it with HEDDLE_FAULT_SEEDS={seed}..{} HEDDLE_FAULT_TRACE=1", seed + 1)
    })
}

#[test]
fn the_audit_passes_and_the_work_finishes_on_even_seeds() {
    seeds().filter(|seed| seed % 2 == 0).for_each(|seed| drop(play(seed)));
}

#[test]
fn the_audit_passes_and_the_work_finishes_on_odd_seeds() {
    seeds().filter(|seed| seed % 2 == 1).for_each(|seed| drop(play(seed)));
}

#[test]
fn a_gang_that_starts_during_the_audit_is_no_discrepancy() {
    play(5705);
}

#[test]
fn a_seed_replays_exactly_and_the_seeds_meet_every_fault() {
    let traces: Vec<_> = (0..120).map(play).collect();
    assert!(traces[..12] == (0..12).map(play).collect::<Vec<_>>());
    let faults = [
        "crash",
        "lost",
        "repeated",
        "node dies",
        "AM dies",
        "refresh",
        "disk fails",
        "survivors",
        "UNSAVED",
        "a gang starts",
        "agent falls silent",
        "clock steps",
        "told after a restart: Some(\"Container released on a *lost* node",
        "told after a restart: Some(\"The node no longer lists",
    ];
    let changes = ["Move", "Priority", "Expiry", "FailAttempt", "Label", "Queues", "Drain"];
    let outcomes = changes.iter().flat_map(|kind| [format!("changed: {kind}"), format!("UNSAVED: {kind}")]);
    for fault in faults.map(String::from).into_iter().chain(outcomes) {
        assert!(traces.iter().flatten().any(|event| event.contains(&fault)), "{fault} never happened");
    }
}
