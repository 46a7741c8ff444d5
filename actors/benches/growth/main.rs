//! How the cost of each operation grows as one dimension of the load doubles.
//!
//! `cargo bench -p heddle-actors --bench growth [-- capacity|fair|fifo] [DIMENSION...] [SIZE...]`. The real
//! actors run on one thread and a manual clock. A growth near 1 means that the dimension has no cliff.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "each dimension has a configuration of its own")]
mod common;
mod dimension;
mod load;

use actix::System;
use common::chosen;
use dimension::DIMENSIONS;
use load::Load;

const DOUBLINGS: u32 = 3;

fn main() {
    let names = chosen(&DIMENSIONS.map(|(name, _)| name));
    let given: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    println!("All in µs: adding an item, a submission with its kill, another user's grant, and a second of");
    println!("periodic work with one snapshot, for each 1,000 items.\n");
    println!("scheduler dimension           size       add    submit     grant    second");
    for scheduler in chosen(&["capacity", "fair", "fifo"]) {
        for (name, dimension) in DIMENSIONS {
            if !names.contains(&name) || !dimension.exists_under(scheduler) {
                continue;
            }
            let doubled = (0..=DOUBLINGS).map(|times| dimension.smallest() << times);
            let sizes = if given.is_empty() { doubled.collect() } else { given.clone() };
            let mut rows = Vec::new();
            for size in sizes {
                let costs = System::new().block_on(Load::measure(scheduler, dimension, size));
                let costs = costs.expect("every call is accepted");
                println!("{scheduler:<9} {name:<16} {size:>7}{}", columns(costs, ""));
                rows.push(costs);
            }
            let growth = std::array::from_fn(|column| rows[rows.len() - 1][column] / rows[0][column]);
            println!("{scheduler:<9} {name:<16}  growth {}", columns(growth, "x"));
        }
    }
}

fn columns(figures: [f64; 4], unit: &str) -> String {
    figures.map(|figure| format!("{figure:>width$.1}{unit}", width = 10 - unit.len())).concat()
}
