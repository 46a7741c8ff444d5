//! What outlasts a restart, and what a failing store does, with real actors on a manual clock.

mod clock;
mod faults;
mod page_log;
mod recovery;
mod tasks;
