//! Which principals a keytab holds. Only the library reads their keys.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Principal;

const MAX_BYTES: u64 = 16 << 20;
const VERSION: &[u8] = &[5, 2];
const MAX_LISTED: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum KeytabError {
    #[error("the keytab {0} cannot be read: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0} is not a keytab, or is damaged")]
    Damaged(PathBuf),
    #[error("the keytab {keytab} has no principal {wanted}. It holds: {held}")]
    NoPrincipal { keytab: PathBuf, wanted: String, held: String },
    #[error("the host name does not match: this host is {hosts}, but the keytab {keytab} holds {held}")]
    OtherHost { keytab: PathBuf, hosts: String, held: String },
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    bytes.split_off(..count)
}

fn take_count(bytes: &mut &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes(take(bytes, 2)?.try_into().ok()?).into())
}

fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let length = take_count(bytes)?;
    Some(String::from_utf8_lossy(take(bytes, length)?).into_owned())
}

/// `None` if it is damaged. Names that Hadoop could not use are left out.
pub fn principals(bytes: &[u8]) -> Option<BTreeSet<Principal>> {
    let (mut rest, mut all) = (bytes.strip_prefix(VERSION)?, BTreeSet::new());
    while let Some(length) = take(&mut rest, 4) {
        // A negative length marks the hole that a removed entry has left, and zero the end.
        let length = i32::from_be_bytes(length.try_into().ok()?);
        let mut entry = take(&mut rest, length.unsigned_abs() as usize)?;
        match length {
            ..0 => continue,
            0 => break,
            _ => {}
        }
        let (count, realm) = (take_count(&mut entry)?, take_text(&mut entry)?);
        let parts = (0..count).map(|_| take_text(&mut entry)).collect::<Option<Vec<_>>>()?;
        all.extend(format!("{}@{realm}", parts.join("/")).parse::<Principal>());
    }
    Some(all)
}

pub fn read(keytab: &Path) -> Result<BTreeSet<Principal>, KeytabError> {
    let mut bytes = Vec::new();
    let read = File::open(keytab).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    read.map_err(|cause| KeytabError::Unreadable(keytab.into(), cause))?;
    principals(&bytes).ok_or_else(|| KeytabError::Damaged(keytab.into()))
}

fn listed<'a>(principals: impl Iterator<Item = &'a Principal>) -> String {
    let names: Vec<_> = principals.take(MAX_LISTED).map(Principal::to_string).collect();
    if names.is_empty() { "nothing".to_owned() } else { names.join(", ") }
}

/// `wanted`, on the first of `hosts` for which the keytab holds it.
pub fn find(keytab: &Path, wanted: &Principal, hosts: &[String]) -> Result<Principal, KeytabError> {
    let held = read(keytab)?;
    let mut candidates = hosts.iter().map(|host| wanted.on(host)).chain([wanted.clone()]);
    if let Some(found) = candidates.find(|candidate| held.contains(candidate)) {
        return Ok(found);
    }
    let mut elsewhere = held.iter().filter(|it| wanted.covers(it)).peekable();
    Err(match elsewhere.peek() {
        Some(_) => KeytabError::OtherHost {
            keytab: keytab.into(),
            hosts: hosts.join(" or "),
            held: listed(elsewhere),
        },
        None => KeytabError::NoPrincipal {
            keytab: keytab.into(),
            wanted: wanted.to_string(),
            held: listed(held.iter()),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRY: &[u8] = b"\0\0\0\x0e\0\x02\0\x01R\0\x02rm\0\x01hKK";
    const HOLE: &[u8] = b"\xff\xff\xff\xfe\0\0";

    #[test]
    fn a_removed_entry_is_passed_over_and_a_second_key_adds_no_name() {
        let found = principals(&[VERSION, HOLE, ENTRY, ENTRY].concat()).unwrap();
        assert_eq!(listed(found.iter()), "rm/h@R");
    }

    #[test]
    fn a_keytab_that_ends_inside_an_entry_is_damaged() {
        let bytes = [VERSION, ENTRY].concat();
        assert!((6..bytes.len()).all(|cut| principals(&bytes[..cut]).is_none()));
        assert!(principals(b"<configuration/>").is_none());
    }
}
