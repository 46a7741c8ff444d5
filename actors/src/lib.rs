//! The actors of Heddle and their messages.
//!
//! The modules are listed in layers. None uses a later layer, and none are in a circle.

// What actors are built from.
pub mod clock;
pub mod event_stream;
pub mod journal;
pub mod mail;
mod spans;
pub mod threads;

// What they say to each other.
pub mod messages;

// The actors that schedule.
pub mod activity;
mod allocator;
mod preemption;
mod queue;

// The actors of each node and application, and what they share.
mod app;
mod context;
mod node;

// The handles that the rest of the program holds.
pub mod cluster;
pub mod dry_run;
