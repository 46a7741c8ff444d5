//! The Capacity scheduler's rules.

pub(crate) mod activation;
pub(crate) mod claim;
pub mod descent;
pub(crate) mod locality;
pub(crate) mod queue_limit;

pub(crate) mod serve;
pub(crate) mod user_limit;
