//! A simulated node: it lists what it runs in every heartbeat, and reports what has ended.

use tokio::time::Instant;

use crate::Error;
use crate::protocol::{ContainerId, Exit, NodeLink, STOPPED};
use crate::world::{Phase, Timetable, World, patiently};

pub async fn run(world: &World, node: usize, mut link: impl NodeLink, timetable: Timetable) {
    world.note(beat(world, node, &mut link, timetable).await);
    world.note(patiently("unregistering a node", link.unregister()).await);
}

async fn beat(
    world: &World,
    node: usize,
    link: &mut impl NodeLink,
    mut timetable: Timetable,
) -> Result<(), Error> {
    let (mut running, mut finished, mut to_stop) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(due) = timetable.next_or(world.alarms[node].notified()).await {
        take_stock(world, node, &to_stop, &mut running, &mut finished);
        let Some(orders) = patiently("a heartbeat", link.heartbeat(&running, &finished)).await? else {
            world.has_resynchronised.set(true);
            take_stock(world, node, &[], &mut running, &mut finished);
            patiently("registering again", link.register_again(&running, &finished)).await?;
            timetable.start_afresh();
            continue;
        };
        to_stop = orders;
        if world.is_measuring() {
            world.tally.borrow_mut().heartbeats.record(due.elapsed(), 1);
        }
    }
    Ok(())
}

fn take_stock(
    world: &World,
    node: usize,
    to_stop: &[ContainerId],
    running: &mut Vec<ContainerId>,
    finished: &mut Vec<Exit>,
) {
    running.clear();
    finished.clear();
    let (now, frozen) = (Instant::now(), world.phase.get() == Phase::Freeze);
    let finishing = world.finishing.get() as usize;
    world.tasks.borrow_mut()[node].retain(|task| {
        let container = task.container;
        let status = if to_stop.contains(&container) {
            if let (Some(turnover), None) = (&world.turnover, task.ends) {
                turnover.borrow_mut().note_stop(node);
            }
            STOPPED
        } else if !frozen && (finished.len() < finishing || task.ends.is_some_and(|ends| ends <= now)) {
            0
        } else {
            running.push(container);
            return true;
        };
        world.books.borrow_mut().finish(container);
        finished.push(Exit { container, status });
        false
    });
}
