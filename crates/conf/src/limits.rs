//! Limits that both schedulers' files share.

/// The most queues that the files may declare.
pub(crate) const MAX_QUEUES: usize = 100_000;
