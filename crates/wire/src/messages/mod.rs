//! Hadoop's messages, under Hadoop's names less the `Proto` ending.

mod admin;
mod client;
mod container_management;
mod failover;
mod ipc;
mod launch;
mod master;
mod records;
mod recovery;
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
pub use recovery::*;
pub use reports::*;
pub use security::*;
pub use tracker::*;

use crate::schema::{EnumSchema, MessageSchema};

/// The table of every message.
pub fn message_schemas() -> impl Iterator<Item = &'static MessageSchema> {
    let modules = [
        admin::MESSAGES,
        client::MESSAGES,
        container_management::MESSAGES,
        failover::MESSAGES,
        ipc::MESSAGES,
        launch::MESSAGES,
        master::MESSAGES,
        records::MESSAGES,
        recovery::MESSAGES,
        reports::MESSAGES,
        security::MESSAGES,
        tracker::MESSAGES,
    ];
    modules.into_iter().flatten().copied()
}

/// The table of every enumeration.
pub fn enum_schemas() -> impl Iterator<Item = &'static EnumSchema> {
    let modules = [
        admin::ENUMS,
        client::ENUMS,
        container_management::ENUMS,
        failover::ENUMS,
        ipc::ENUMS,
        launch::ENUMS,
        master::ENUMS,
        records::ENUMS,
        recovery::ENUMS,
        reports::ENUMS,
        security::ENUMS,
        tracker::ENUMS,
    ];
    modules.into_iter().flatten()
}
