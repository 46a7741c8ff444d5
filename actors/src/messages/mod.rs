//! The messages between the actors, and the replies that callers wait for.

mod allocator;
mod app;
mod events;
mod node;

pub use allocator::*;
pub(crate) use app::{AppCall, ChangeRequest, RecordReply};
pub(crate) use events::BUFFERED_EVENTS;
pub use events::Event;
use heddle_policy::lifecycle::{CallError, ErrorKind};
pub(crate) use node::NodeCall;
use tokio::sync::oneshot;

pub type CallResult<T> = Result<T, CallError>;

pub(crate) type Reply<T> = oneshot::Sender<CallResult<T>>;

/// Sends a message that carries a reply channel at once, and awaits the reply.
pub(crate) fn call<T, S: FnOnce(oneshot::Sender<T>)>(
    send: S,
) -> impl Future<Output = CallResult<T>> + use<T, S> {
    let (reply, answer) = oneshot::channel();
    send(reply);
    async { answer.await.map_err(|_| ErrorKind::Stopping.because("The scheduler is shutting down.")) }
}
