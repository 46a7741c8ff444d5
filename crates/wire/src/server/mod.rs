//! The server side. [`Session`] is the protocol, and [`Connection`] runs it on a socket for a [`Service`].

mod authenticator;
mod call;
mod connection;
mod limits;
mod listener;
mod negotiation;
mod pending;
mod session;

pub use authenticator::{Admission, Authenticator, Caller, Offer, WithoutToken};
pub use call::{Answer, Call};
pub use connection::Connection;
pub use limits::Limits;
pub use listener::Listener;
pub use negotiation::Ticket;
pub use session::{ReplyTo, Request, Session, Step};

/// What answers the calls of one connection. Neither it nor its futures need be `Send`.
pub trait Service: Authenticator {
    const PROTOCOL: &'static str;

    /// Whether it takes calls of this protocol.
    fn supports(&self, protocol: &str) -> bool {
        protocol == Self::PROTOCOL
    }

    fn call(&mut self, call: Call<'_>) -> Answer;
}
