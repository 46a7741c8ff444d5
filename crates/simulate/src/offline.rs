//! An actor system for a virtual clock.

use actix::{System, SystemRunner};

/// With no sockets or timers to poll, waiting for the actors takes no system call.
pub fn offline_system() -> SystemRunner {
    System::with_tokio_rt(|| {
        tokio::runtime::Builder::new_current_thread()
            .build()
            .expect("a runtime without drivers opens nothing")
    })
}
