//! Which thread serves a connection.

use std::cell::Cell;
use std::sync::Arc;

use actix::ArbiterHandle;
use heddle_service::Service;
use heddle_wire::server::{self, Answer, Call, Connection, Listener};

thread_local! {
    static OWN_SHARD: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Call it before any connection [moves](move_to_shard).
pub fn number_shards(shards: &[ArbiterHandle]) {
    for (shard, thread) in shards.iter().enumerate() {
        thread.spawn_fn(move || OWN_SHARD.set(Some(shard)));
    }
}

/// Hands connections to the threads in turn.
pub async fn accept<T: Send + Sync + 'static, S: server::Service + 'static>(
    listener: Listener,
    shared: Arc<T>,
    threads: Vec<ArbiterHandle>,
    protocol: fn(Arc<T>) -> S,
) {
    for thread in threads.iter().cycle() {
        let shared = shared.clone();
        serve_on(thread, listener.accept().await, move || protocol(shared));
    }
}

fn serve_on<S: server::Service + 'static>(
    thread: &ArbiterHandle,
    connection: Connection,
    protocol: impl FnOnce() -> S + Send + 'static,
) {
    thread.spawn_fn(move || drop(actix::spawn(connection.serve(protocol()))));
}

/// Has `next` take the place of `current` on the thread of the actor that it talks to, where a call wakes no other
/// thread.
pub fn move_to_shard<S: server::Service + 'static>(
    service: Arc<Service>,
    shard: usize,
    (current, call): (&mut S, Call<'_>),
    next: impl FnOnce(Arc<Service>) -> S + Send + 'static,
) -> Answer {
    if OWN_SHARD.get() == Some(shard) {
        *current = next(service);
        return current.call(call);
    }
    let thread = service.cluster.shards().swap_remove(shard);
    call.move_connection(move |connection| serve_on(&thread, connection, move || next(service)))
}
