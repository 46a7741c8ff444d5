//! The last configuration files that were valid, for a server that must start afresh while they are not.
//!
//! A leader refuses a broken file and runs on, so the fault may go unnoticed until the day it steps down.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::{FileOverlay, Loaded, Report, Source};

/// Set for a program that has the files on its standard input.
const FILES_ON_STDIN: &str = "HEDDLE_LAST_VALID_FILES";

type Copies = BTreeMap<PathBuf, String>;

static LAST_VALID: LazyLock<Mutex<Option<Copies>>> = LazyLock::new(|| Mutex::new(received()));

fn received() -> Option<Copies> {
    std::env::var_os(FILES_ON_STDIN)?;
    let mut json = Vec::new();
    io::stdin().read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn load_copies(source: &Source, copies: Copies) -> Result<Loaded, Report> {
    crate::load(&Source {
        overlay: Some(Arc::new(FileOverlay { copies, ..FileOverlay::default() })),
        ..source.clone()
    })
}

/// Like [`crate::load`]. With failover, it also keeps a copy of the files.
pub fn load(source: &Source) -> Result<Loaded, Report> {
    let loaded = crate::load(source)?;
    if loaded.server.ha.is_some() {
        // A file may have changed since it was read.
        let copies = FileOverlay::copies_of(&loaded.files);
        if load_copies(source, copies.clone()).is_ok() {
            *LAST_VALID.lock() = Some(copies);
        }
    }
    Ok(loaded)
}

/// A cluster with old settings beats one with no leader.
pub fn load_or_last_valid(source: &Source) -> Result<Loaded, Report> {
    load(source).or_else(|report| {
        let copies = LAST_VALID.lock().clone();
        let Some(Ok(loaded)) = copies.map(|copies| load_copies(source, copies)) else { return Err(report) };
        tracing::error!("the last valid settings stay in force: {report}");
        Ok(loaded)
    })
}

/// Gives the copy to the program that replaces this one. It may hold secrets, so it stays in memory.
pub fn pass_to(fresh: &mut Command) -> io::Result<()> {
    let mut file = File::from(memfd_create(c"heddle-files", MemfdFlags::CLOEXEC)?);
    file.write_all(&serde_json::to_vec(&*LAST_VALID.lock())?)?;
    file.rewind()?;
    fresh.stdin(file).env(FILES_ON_STDIN, "1");
    Ok(())
}
