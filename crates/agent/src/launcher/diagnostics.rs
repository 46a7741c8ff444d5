//! What a user is told of a container that failed by itself.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use heddle_policy::ContainerId;

use crate::container_exit::ContainerExit;
use crate::context::NmContext;

/// Hadoop's code for a container whose own is unknown.
const LOST: i32 = 154;
const WHY_LOST: &str = "The container was lost: its keeper was killed, or the machine restarted.";
const TAIL_BYTES: u64 = 4096;

pub fn lost() -> ContainerExit {
    ContainerExit::new(LOST, WHY_LOST)
}

/// A command can exit with the same code by itself.
pub fn is_lost(status: i32, diagnostics: &str) -> bool {
    status == LOST && diagnostics.starts_with(WHY_LOST)
}

pub fn of_failure(context: &NmContext, id: ContainerId, code: i32) -> String {
    let mut text =
        format!("Container exited with a non-zero exit code {code}.\nContainer id: {id}\nExit code: {code}");
    let Some(account) = context.apps.get(&id.app()).map(|owner| owner.account.clone()) else { return text };
    for name in ["prelaunch.err", "stderr"] {
        let mut files = context.layout.container_log_dirs(id).map(|dir| dir.join(name));
        if let Some(tail) =
            files.find_map(|file| account.open(&file).and_then(tail).ok()).filter(|tail| !tail.is_empty())
        {
            text += &format!("\nLast {TAIL_BYTES} bytes of {name} :\n{}", String::from_utf8_lossy(&tail));
        }
    }
    text
}

fn tail(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
