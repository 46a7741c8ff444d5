//! The schedulers' decisions, and the reasons that they give.

mod capacity;
mod examples;
mod fair;
mod properties;
mod random;
mod recorded;
mod shared_rules;
mod situations;
