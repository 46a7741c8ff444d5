//! A web port, as the server and the agent both open one: its sockets, TLS, its callers' accounts, and the
//! checks that keep another site's page out. It knows of no route.

pub mod guard;
pub mod origin;
mod port;
mod rejection;
mod stream;

pub use port::{VIA, WebPort, listen};
pub use rejection::{Reject, reject_in_json};
pub use stream::{Whole, chunks};
