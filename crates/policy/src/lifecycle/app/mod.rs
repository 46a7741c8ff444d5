//! The life of an application.

mod attempts;
mod calls;
mod change;
mod container_events;
mod deadlines;
mod gang;
mod holdings;
mod life;
mod master;
mod record;
mod recovery;
mod roll;
mod submission;
mod world;

pub use calls::*;
pub use change::AppChange;
pub use container_events::{ContainerEvent, SavedTasks};
pub use life::App;
pub use master::Allocation;
pub use record::*;
pub use recovery::SavedApp;
pub use roll::{Roll, RollBudget, Stay, longest_roll};
pub use submission::Checked;
pub use world::{AppEffect, AppWorld, News};
