//! The server side. [`Session`] is the protocol, and [`Connection`] runs it on a socket for a [`Service`].

mod call;
mod connection;
mod limits;
mod pending;
mod session;

pub use call::{Answer, Call};
pub use connection::{Connection, Listener};
pub use limits::Limits;
pub use session::{Authenticator, Caller, ReplyTo, Request, Session, Step};

/// What answers the calls of one connection. Neither it nor its futures need be `Send`.
pub trait Service: Authenticator {
    const PROTOCOL: &'static str;

    /// Whether it takes calls of this protocol.
    fn supports(&self, protocol: &str) -> bool {
        protocol == Self::PROTOCOL
    }

    fn call(&mut self, call: Call<'_>) -> Answer;
}
