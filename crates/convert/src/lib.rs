//! Translates between Hadoop's messages and the scheduler's own types. It decides nothing.

mod ids;
mod resources;
mod submission;
mod values;

pub use ids::{Wired, attempt_state, put_node, read_node, read_port};
pub use resources::{put_size, put_usage, read_ask, read_size, read_usage, read_wanted_size, resource_types};
pub use submission::{put_acls, put_launch, put_submission, read_launch, read_submission};
pub use values::{count, some_text};

/// In the version that Heddle's own agent registers with.
pub const AGENT_MARK: &str = "-heddle-";
