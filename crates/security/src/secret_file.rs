//! Reads the files that hold tokens, keys and certificates. No message quotes their contents.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MAX_BYTES: u64 = 64 << 20;
const OTHERS_READ_OR_WRITE: u32 = 0o006;

pub fn fault(path: &Path, cause: impl Display) -> io::Error {
    io::Error::other(format!("{}: {cause}", path.display()))
}

/// The text of a file that only its owner and its group can read.
pub fn read(path: &Path) -> io::Result<String> {
    let file = File::open(path).map_err(|cause| fault(path, cause))?;
    if file.metadata()?.mode() & OTHERS_READ_OR_WRITE != 0 {
        return Err(fault(path, "it holds secrets, and is open to every account. Run chmod 600 on it."));
    }
    text(path, file)
}

/// The text of a file that anyone may read.
pub fn read_public(path: &Path) -> io::Result<String> {
    text(path, File::open(path).map_err(|cause| fault(path, cause))?)
}

pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    bytes(path, File::open(path).map_err(|cause| fault(path, cause))?)
}

fn bytes(path: &Path, file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| fault(path, cause))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(fault(path, "it is larger than 64 MiB."));
    }
    Ok(bytes)
}

fn text(path: &Path, file: File) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&bytes(path, file)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(fault(path, "it is not UTF-8 text.")),
    }
}
