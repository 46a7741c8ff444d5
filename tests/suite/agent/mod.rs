//! `heddle agent` under `heddle serve`, running real processes. Nothing here needs root or cgroups.

mod disks;
mod downloads;
mod health;
mod launching;
mod resources;
mod restarts;
mod runtimes;
mod scene;
mod stopping;
mod tokens;
