//! The `heddle` program: its command line, and the wiring of a server.

mod cli;
mod huge_pages;
mod run;
mod serve;

use std::process::{self, ExitCode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    huge_pages::hold_back();
    // A silently dead actor is worse than a restart, so a panic on any thread ends the process.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    cli::run()
}
