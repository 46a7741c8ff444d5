//! The life of an application.

pub mod activity;
mod am_calls;
mod attempts;
mod calls;
mod change;
mod container_events;
mod context;
mod deadlines;
mod gang;
mod history;
mod live;
mod record;
mod recovery;
mod rm_app;
mod submission;

pub use am_calls::Allocation;
pub use calls::*;
pub use change::AppChange;
pub use container_events::{ContainerEvent, SavedTasks};
pub use context::{AppContext, AppEffect, RmContainerEvent};
pub use history::{ContainerHistory, ContainerRun, HistoryBudget, longest_history};
pub use record::*;
pub use recovery::SavedApp;
pub use rm_app::RmApp;
pub use submission::CheckedSubmission;
