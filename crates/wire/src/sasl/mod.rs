//! The two SASL mechanisms, and the protection that either can give to the frames that follow.

pub mod digest;
mod digest_layer;
pub mod gssapi;
mod protection;
mod wrapping;

pub use protection::{Protection, Protections};
pub use wrapping::{SecurityLayer, Wrapping};
