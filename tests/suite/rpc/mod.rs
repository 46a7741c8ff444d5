//! `heddle serve`, driven over Hadoop RPC by Heddle's own client.

mod admin;
mod bad_input;
mod clients;
mod launching;
mod masters;
pub mod node;
pub mod rig;
mod tokens;
