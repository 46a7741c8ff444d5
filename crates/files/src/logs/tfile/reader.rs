//! Reads a TFile.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::OnceLock;

use heddle_policy::Millis;

use super::encoding::{
    ACLS, BLOCK_INDEX, OWNER, RECORD_INDEX, VIEW_ACL, ValueReader, read_number, read_string,
};
use crate::Source;
use crate::java::data::{damaged, read_array, read_utf, skip};
use crate::logs::block::{Block, Compression};
use crate::logs::contents::{Contents, Log, Logs, MAX_ENTRIES, Place, Record};

/// The offset of the list of indexes, a version and the magic number.
const TAIL_BYTES: u64 = 28;

fn read_compression(input: &mut &[u8]) -> io::Result<Compression> {
    Compression::named(&String::from_utf8_lossy(&read_string(input)?))
}

fn read_region(input: &mut &[u8], compression: Compression, file_length: u64) -> io::Result<Block> {
    let (start, stored, _raw) = (read_number(input)?, read_number(input)?, read_number(input)?);
    Block::at(start, stored, compression, file_length)
}

/// Each block of records, with how many it has and the key of the last.
fn blocks(files: &dyn Source, path: &Path, length: u64) -> io::Result<Vec<(Block, u64, String)>> {
    let tail = Block::before(length, TAIL_BYTES)?;
    let start = i64::from_be_bytes(read_array(&mut tail.open(files, path)?)?);
    let list = Block::at(start, (tail.range.start as i64).saturating_sub(start), Compression::None, length)?;
    let (list, mut regions, mut records) = (list.whole(files, path)?, Vec::new(), Vec::new());
    let list = &mut &*list;
    for _ in 0..read_number(list)?.min(16) {
        let (name, compression) = (read_string(list)?, read_compression(list)?);
        let block = read_region(list, compression, length)?;
        if name == BLOCK_INDEX.as_bytes() {
            regions = block.whole(files, path)?;
        } else if name == RECORD_INDEX.as_bytes() {
            records = block.whole(files, path)?;
        }
    }
    let (regions, records) = (&mut &*regions, &mut &*records);
    let (compression, count) = (read_compression(regions)?, read_number(regions)?);
    if count > 0 {
        read_string(records)?;
    }
    let block = |_| {
        let entry = read_string(records)?;
        let entry = &mut &*entry;
        let last = read_utf(&mut &*read_string(entry)?)?;
        Ok((read_region(regions, compression, length)?, read_number(entry)?.max(1) as u64, last))
    };
    (0..count.min(MAX_ENTRIES as i64)).map(block).collect()
}

/// Only a block's last record can be large, and the index names that one, so little of the file is read.
pub(in crate::logs) fn read(files: &dyn Source, path: &Path, length: u64) -> io::Result<Contents> {
    let (mut contents, mut entries) = (Contents::default(), 0_usize);
    for (block, count, last) in blocks(files, path, length)? {
        entries = entries.saturating_add(count as usize);
        if entries > MAX_ENTRIES {
            return Err(damaged(format!("it has over {MAX_ENTRIES} records")));
        }
        let mut add = |key: &str, nth| {
            let logs = Logs::InRecord(Record { block: block.clone(), nth }, OnceLock::new());
            key.parse().map(|id| contents.containers.entry(id).or_default().push(logs)).is_ok()
        };
        let unread = count - u64::from(add(&last, count - 1));
        if unread == 0 {
            continue;
        }
        let mut input = block.open(files, path)?;
        for nth in 0..unread {
            let key = read_utf(&mut &*read_string(&mut input)?)?;
            let mut value = BufReader::new(ValueReader::new(&mut input));
            if key == OWNER {
                contents.owner = Some(read_utf(&mut value)?);
            }
            while key == ACLS && !value.fill_buf()?.is_empty() {
                let (kind, acl) = (read_utf(&mut value)?, read_utf(&mut value)?);
                contents.view_acl = if kind == VIEW_ACL { Some(acl) } else { contents.view_acl };
            }
            add(&key, nth);
            io::copy(&mut value, &mut io::sink())?;
        }
    }
    Ok(contents)
}

pub(in crate::logs) fn value(
    files: &dyn Source,
    path: &Path,
    record: &Record,
) -> io::Result<Box<dyn Read + Send>> {
    let mut input = record.block.open(files, path)?;
    for _ in 0..record.nth {
        read_string(&mut input)?;
        io::copy(&mut ValueReader::new(&mut input), &mut io::sink())?;
    }
    read_string(&mut input)?;
    Ok(Box::new(ValueReader::new(input)))
}

/// A TFile keeps no times, so each log has the file's own.
pub(in crate::logs) fn list(
    files: &dyn Source,
    path: &Path,
    record: &Record,
    modified: Millis,
) -> io::Result<Vec<Log>> {
    let (mut input, mut logs) =
        (BufReader::with_capacity(256 << 10, value(files, path, record)?).take(u64::MAX), Vec::new());
    while !input.fill_buf()?.is_empty() {
        let name = read_utf(&mut input)?;
        let bytes = read_utf(&mut input)?.parse().ok().filter(|_| logs.len() < MAX_ENTRIES);
        let bytes = bytes.ok_or_else(|| damaged(format!("the length of {name:.200?} is not a number")))?;
        logs.push(Log {
            name,
            bytes,
            modified,
            place: Place::InRecord(record.clone(), u64::MAX - input.limit()),
        });
        skip(&mut input, bytes)?;
    }
    Ok(logs)
}
