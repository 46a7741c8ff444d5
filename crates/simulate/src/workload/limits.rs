//! How large a workload may be.

use heddle_policy::Millis;

pub const MAX_FILE_BYTES: u64 = 8 << 30;
pub const MAX_JOBS: usize = 5_000_000;
pub const MAX_CONTAINERS: usize = 100_000_000;
pub const MAX_NODES: usize = 200_000;
/// No time in a workload is longer, nor further from its start.
pub const MAX_SPAN: Millis = 400 * 86_400_000;
