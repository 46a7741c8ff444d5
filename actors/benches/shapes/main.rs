//! What a heartbeat costs on a full cluster in each hard shape, beside the plain case.
//!
//! `cargo bench -p heddle-actors --bench shapes [-- capacity|fair] [SHAPE...]`. The real actors run on one
//! thread and a manual clock, so the time taken is the processor time of all that a second of load causes.

#[path = "../common/mod.rs"]
mod common;
mod load;
mod shape;

use actix::System;
use common::{NODES, chosen, spread};
use load::Load;
use shape::{SHAPES, Shape};

const RUNS: usize = 3;

/// Microseconds a heartbeat, and containers granted in it.
fn run(scheduler: &str, shape: Shape) -> (f64, f64) {
    let outcome = System::new().block_on(Load::measure(scheduler, shape)).expect("every call is accepted");
    let heartbeats = f64::from(outcome.seconds) * NODES as f64;
    (outcome.time.as_secs_f64() * 1e6 / heartbeats, outcome.granted as f64 / heartbeats)
}

fn main() {
    let names = chosen(&SHAPES.map(|(name, _)| name));
    println!(
        "scheduler  shape              grants  µs a heartbeat  over plain (median of {RUNS})  least   most"
    );
    for scheduler in chosen(&["capacity", "fair"]) {
        let wanted = |&(name, shape): &(&str, Shape)| {
            shape == Shape::Plain
                || names.contains(&name) && (scheduler == "capacity" || shape.exists_under_fair())
        };
        let shapes: Vec<_> = SHAPES.into_iter().filter(wanted).collect();
        // The shapes take turns, so that a machine whose speed drifts treats them alike.
        let rounds =
            [(); RUNS].map(|()| shapes.iter().map(|&(_, shape)| run(scheduler, shape)).collect::<Vec<_>>());
        for (nth, (name, _)) in shapes.iter().enumerate() {
            let [cost, ..] = spread(rounds.iter().map(|round| round[nth].0));
            let [ratio, least, most] = spread(rounds.iter().map(|round| round[nth].0 / round[0].0));
            let grants = rounds[0][nth].1;
            println!(
                "{scheduler:<10} {name:<17} {grants:>7.1} {cost:>15.1} {ratio:>25.2} {least:>6.2} {most:>6.2}"
            );
        }
    }
}
