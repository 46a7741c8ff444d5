//! A web port, as the server and the agent both open one: its sockets, TLS, its callers' accounts, the
//! checks that keep another site's page out, and the forms in which monitors read it. It knows of no route.

pub mod exposition;
pub mod guard;
pub mod jmx;
pub mod login;
pub mod origin;
mod port;
mod rejection;
mod stream;

pub use port::{VIA, WebPort, listen};
pub use rejection::{Reject, reject_in_json};
pub use stream::{Whole, chunks};
