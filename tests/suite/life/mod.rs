//! The life of nodes and applications: over the JSON API and from the command line.

pub mod client;
mod json_api;
mod serve;
mod simulate;
