//! The Fair scheduler's rules.

pub mod descent;
pub(crate) mod limits;
pub(crate) mod locality;

pub(crate) mod serve;
pub mod shares;
pub mod weight;
