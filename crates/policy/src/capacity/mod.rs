//! The Capacity scheduler's rules.

pub(crate) mod activation;
pub mod descent;
pub(crate) mod locality;
pub(crate) mod queue_limit;
pub mod rank;
pub(crate) mod serve;
pub(crate) mod user_limit;
