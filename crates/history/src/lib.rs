//! The history: what applications and queues held, used and waited for. `docs/history.md` describes its tables.
//!
//! It watches the actors from threads of its own, so a slow database delays nothing. It decides nothing about
//! scheduling, and does not know who may see what.

mod batch;
mod collector;
mod container_nodes;
mod database;
mod error;
mod history;
mod labels;
mod measures;
mod reports;
mod retention;
mod schema;
mod sizing;
#[cfg(test)]
mod tests;
mod writer;

pub use error::HistoryError;
pub use history::{Freshness, History, HistoryFigures, Recovered};
pub use reports::{Grouping, Reader, ReplayCursor, Scope};
