//! The node agent, which stands in for Hadoop's NodeManager. It knows the server only through Hadoop RPC, and
//! nothing of scheduling or of the server's store.
//!
//! `status_updater` talks to the ResourceManager, and `container_manager` to ApplicationMasters. Both act on
//! the state in `node_manager`. Each accepted container is one task in `launcher`, which hands it to a
//! `keeper` process.
//!
//! At the `debug` level, log lines are in a span `app` with the fields `id` and `container`, as on the server.

mod account;
mod agent;
mod agent_dirs;
mod app_cleanup;
mod aux_service;
mod cache;
mod cgroups;
mod clock;
mod container;
mod container_exit;
mod container_manager;
mod context;
mod disk;
mod disk_guard;
mod docker;
mod folders;
mod gpus;
mod hadoop_env;
mod health;
mod health_checker;
mod java_services;
pub mod keeper;
mod label_script;
mod launch_script;
mod launcher;
mod launches;
mod layout;
mod log_aggregation;
mod log_limit;
mod machine;
mod memory_limit;
mod monitor;
mod node_manager;
mod node_script;
mod process_tag;
mod processes;
mod recovery;
mod report;
mod retry;
mod security;
mod shuffle;
mod state_store;
mod status_updater;
mod use_meter;
mod usercache;
mod web;

pub use agent::{Agent, run};
pub use cache::INLINE_SCHEME;
pub use launch_script::is_variable_name;
pub use launcher::is_lost;
pub use status_updater::Rejected;
