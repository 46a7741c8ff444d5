//! Hadoop's messages, under Hadoop's names less the `Proto` ending.

mod admin;
mod client;
mod container_management;
mod failover;
mod ipc;
mod launch;
mod master;
mod records;
mod reports;
mod security;
mod tracker;

pub use admin::*;
pub use client::*;
pub use container_management::*;
pub use failover::*;
pub use ipc::*;
pub use launch::*;
pub use master::*;
pub use records::*;
pub use reports::*;
pub use security::*;
pub use tracker::*;

use crate::schema::{Choices, Shape};

/// The table of every message.
pub fn shapes() -> impl Iterator<Item = &'static Shape> {
    let modules = [
        admin::SHAPES,
        client::SHAPES,
        container_management::SHAPES,
        failover::SHAPES,
        ipc::SHAPES,
        launch::SHAPES,
        master::SHAPES,
        records::SHAPES,
        reports::SHAPES,
        security::SHAPES,
        tracker::SHAPES,
    ];
    modules.into_iter().flatten().copied()
}

/// The table of every enumeration.
pub fn choices() -> impl Iterator<Item = &'static Choices> {
    let modules = [
        admin::CHOICES,
        client::CHOICES,
        failover::CHOICES,
        ipc::CHOICES,
        launch::CHOICES,
        master::CHOICES,
        records::CHOICES,
        reports::CHOICES,
        security::CHOICES,
        tracker::CHOICES,
    ];
    modules.into_iter().flatten()
}
