//! The latest versions of container pages, in a file that is only appended to.
//!
//! A busy cluster stores containers fifty times a second, and an append is cheaper than a redb transaction. When
//! the file is full its pages move into redb, and it is written again from the start, in a new generation.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use crate::Batch;

const FULL_BYTES: u64 = 4 << 20;
/// The length that stands for a record that is removed.
const REMOVED: u32 = u32::MAX;

pub struct PageLog {
    file: File,
    generation: u64,
    /// Where the next entry goes. `None` until a new generation begins, since after a crash or a failed write nobody
    /// knows which of the last bytes are on the disk.
    end: Option<u64>,
    /// What the entries of this generation add up to.
    pub pages: Batch,
}

impl PageLog {
    /// Entries count up to the first that is torn, or of an earlier generation.
    pub fn read(mut file: File, generation: u64) -> io::Result<Self> {
        let (mut bytes, mut pages) = (Vec::new(), Batch::new());
        file.by_ref().take(FULL_BYTES).read_to_end(&mut bytes)?;
        let mut rest = bytes.as_slice();
        while let Some(mut entry) = take_entry(&mut rest, generation) {
            pages.append(&mut entry);
        }
        Ok(Self { file, generation, end: None, pages })
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// True once the pages are on disk. False if they must move into redb.
    pub fn append(&mut self, mut pages: Batch) -> bool {
        let entry = entry(&pages, self.generation);
        self.pages.append(&mut pages);
        let start = self.end.take().filter(|start| start + entry.len() as u64 <= FULL_BYTES);
        let write =
            |start: &u64| self.file.write_all_at(&entry, *start).and_then(|()| self.file.sync_data()).is_ok();
        self.end = start.filter(write).map(|start| start + entry.len() as u64);
        self.end.is_some()
    }

    /// Call it once redb has every page, and the new generation's number.
    pub fn begin_next_generation(&mut self) {
        (self.generation, self.end) = (self.generation + 1, Some(0));
        self.pages.clear();
    }
}

fn checksum(generation: u64, body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&generation.to_le_bytes());
    hasher.update(body);
    hasher.finalize()
}

fn put_part(part: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend(part.map_or(REMOVED, |part| part.len() as u32).to_le_bytes());
    out.extend_from_slice(part.unwrap_or_default());
}

fn take_number(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take_number(bytes)? {
        REMOVED => Some(None),
        length => bytes.split_off(..length as usize).map(Some),
    }
}

fn entry(pages: &Batch, generation: u64) -> Vec<u8> {
    let mut body = Vec::new();
    for (key, value) in pages {
        put_part(Some(key.as_bytes()), &mut body);
        put_part(value.as_deref(), &mut body);
    }
    let mut entry = checksum(generation, &body).to_le_bytes().to_vec();
    put_part(Some(&body), &mut entry);
    entry
}

fn take_entry(bytes: &mut &[u8], generation: u64) -> Option<Batch> {
    let stated = take_number(bytes)?;
    let mut body = take_part(bytes)?.filter(|body| checksum(generation, body) == stated)?;
    let mut pages = Batch::new();
    while !body.is_empty() {
        let key = str::from_utf8(take_part(&mut body)??).ok()?;
        pages.insert(key.into(), take_part(&mut body)?.map(Vec::from));
    }
    Some(pages)
}
