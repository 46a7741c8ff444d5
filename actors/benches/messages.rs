//! What actix's messages cost with empty handlers, which bounds any scheduler built of them.
//!
//! `cargo bench -p heddle-actors --bench messages`

use std::time::Instant;

use actix::{Actor, Addr, Arbiter, Context, Handler, Message, System};

#[global_allocator]
static MEMORY: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ACTORS: usize = 100;
const RUNS: usize = 9;

struct Empty;

impl Actor for Empty {
    type Context = Context<Self>;
}

#[derive(Message)]
#[rtype(result = "()")]
struct Nothing;

impl Handler<Nothing> for Empty {
    type Result = ();

    fn handle(&mut self, _: Nothing, _: &mut Context<Self>) {}
}

/// Nanoseconds a message, when only each `awaited`th is waited for.
async fn time(actors: Vec<Addr<Empty>>, messages: usize, awaited: usize) -> f64 {
    let began = Instant::now();
    for (actor, sent) in actors.iter().cycle().zip(1..=messages) {
        if sent % awaited == 0 {
            actor.send(Nothing).await.expect("the actor lives");
        } else {
            actor.do_send(Nothing);
        }
    }
    began.elapsed().as_nanos() as f64 / messages as f64
}

fn main() {
    println!("message                             ns (median of {RUNS})  least   most");
    System::new().block_on(async {
        let other = Arbiter::new().handle();
        let near: Vec<_> = (0..ACTORS).map(|_| Empty.start()).collect();
        let far: Vec<_> = (0..ACTORS).map(|_| Empty::start_in_arbiter(&other, |_| Empty)).collect();
        for (title, actors, messages, awaited) in [
            ("one way, on one thread", &near, 1_000_000, ACTORS),
            ("awaited, on one thread", &near, 1_000_000, 1),
            ("one way, to another thread", &far, 1_000_000, ACTORS),
            ("awaited, from another thread", &far, 10_000, 1),
        ] {
            let mut times = Vec::new();
            for _ in 0..RUNS {
                // In a task of its own, as an actor would send them.
                times.push(actix::spawn(time(actors.clone(), messages, awaited)).await.expect("it ends"));
            }
            times.sort_by(f64::total_cmp);
            println!("{title:<35} {:>16.0} {:>6.0} {:>6.0}", times[RUNS / 2], times[0], times[RUNS - 1]);
        }
    });
}
