//! Preemption, through the real actors on a virtual clock.

mod between_queues;
mod fair;
mod guard;
mod scene;
mod settles;
mod within_a_queue;
