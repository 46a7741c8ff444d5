//! `heddle agent`

use std::process::ExitCode;

use super::Outcome;
use super::serve::Daemon;

pub fn run(arguments: Daemon) -> Outcome {
    let (source, data) = arguments.begin()?;
    let system = actix::System::new();
    let result = system.block_on(heddle_agent::run(&source, data.as_deref()));
    // Dropping the runtime would wait for a download that nobody needs any more.
    std::mem::forget(system);
    result.map(|()| ExitCode::SUCCESS)
}
