//! The life of nodes and applications: through the actors, over the JSON API, and from the command line.

mod apps;
pub mod client;
mod json_api;
mod nodes;
pub mod scene;
mod serve;
mod silent_nodes;
mod simulate;
mod threads;
