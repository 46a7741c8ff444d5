//! Scheduling, through the real actors on a virtual clock.

mod gangs;
mod plan;
mod preemption;
mod run;
mod scheduling;
