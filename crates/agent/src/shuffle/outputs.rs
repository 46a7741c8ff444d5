//! The files that one job's maps have left on this node. Every call blocks.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use dashmap::DashSet;
use flate2::CrcReader;
use heddle_web::Whole;
use heddle_wire::credentials::put_length;

use crate::account::UnixAccount;
use crate::folders::with_path;

/// An index has a record of three numbers for each reducer, and then their checksum.
const RECORD_BYTES: u64 = 24;
const CHECKSUM_BYTES: u64 = 8;
const MAX_REDUCERS: u64 = 10_000_000;

pub struct Outputs {
    /// The application's folder on each disk.
    folders: Vec<PathBuf>,
    account: UnixAccount,
    /// The maps whose indexes have been checked. After that, a reducer costs one record and not a whole index.
    checked: DashSet<String>,
}

/// One map's output for one reducer.
struct Segment {
    header: Cursor<Vec<u8>>,
    path: PathBuf,
    offset: u64,
    stored: u64,
}

/// Segments one after another. Only one file is open at a time.
pub struct Body {
    pub length: u64,
    account: UnixAccount,
    segments: VecDeque<Segment>,
    current: Option<io::Chain<Cursor<Vec<u8>>, Whole>>,
}

impl Outputs {
    pub fn new(folders: Vec<PathBuf>, account: UnixAccount) -> Self {
        Self { folders, account, checked: DashSet::new() }
    }

    /// Every file is looked at first, since a reducer takes a reply that breaks off for a fault of the node.
    pub fn for_reducer(&self, reducer: u32, maps: &[String]) -> io::Result<Body> {
        let segment = |map: &String| self.segment(map, reducer).map_err(with_path(Path::new(map)));
        let segments: VecDeque<_> = maps.iter().map(segment).collect::<Result<_, _>>()?;
        let lengths = segments.iter().map(|segment| segment.header.get_ref().len() as u64 + segment.stored);
        Ok(Body {
            length: lengths.fold(0, u64::saturating_add),
            account: self.account.clone(),
            segments,
            current: None,
        })
    }

    fn segment(&self, map: &str, reducer: u32) -> io::Result<Segment> {
        let (index, _) = self.find(map, "file.out.index")?;
        let records = index.metadata()?.len().saturating_sub(CHECKSUM_BYTES) / RECORD_BYTES;
        if u64::from(reducer) >= records || records > MAX_REDUCERS {
            return Err(io::Error::other(format!("its index is for {records} reducers")));
        }
        if !self.checked.contains(map) {
            check(&index, records * RECORD_BYTES)?;
            self.checked.insert(map.to_owned());
        }
        let mut record = [[0; 8]; 3];
        index.read_exact_at(record.as_flattened_mut(), u64::from(reducer) * RECORD_BYTES)?;
        let [offset, raw, stored] = record.map(u64::from_be_bytes);

        let (data, path) = self.find(map, "file.out")?;
        if offset.saturating_add(stored) > data.metadata()?.len() {
            return Err(io::Error::other("file.out is shorter than its index says"));
        }
        let mut header = Vec::new();
        put_length(&mut header, map.len());
        header.extend(map.as_bytes());
        for number in [stored, raw, reducer.into()] {
            put_length(&mut header, number as usize);
        }
        Ok(Segment { header: Cursor::new(header), path, offset, stored })
    }

    /// A map's two files may be on different disks.
    fn find(&self, map: &str, name: &str) -> io::Result<(File, PathBuf)> {
        let mut fault = io::Error::other(format!("this node has no {name}"));
        for path in self.folders.iter().map(|folder| folder.join("output").join(map).join(name)) {
            match self.account.open(&path) {
                Ok(file) => return Ok((file, path)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => fault = error,
            }
        }
        Err(fault)
    }
}

fn check(index: &File, length: u64) -> io::Result<()> {
    let mut records = CrcReader::new(BufReader::new(index).take(length));
    io::copy(&mut records, &mut io::sink())?;
    let mut checksum = [0; CHECKSUM_BYTES as usize];
    index.read_exact_at(&mut checksum, length)?;
    match u64::from_be_bytes(checksum) == u64::from(records.crc().sum()) {
        true => Ok(()),
        false => Err(io::Error::other("its index fails its checksum")),
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.as_mut().map_or(Ok(0), |current| current.read(buffer))?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(Segment { header, path, offset, stored }) = self.segments.pop_front() else {
                return Ok(0);
            };
            let mut data = self.account.open(&path)?;
            data.seek(SeekFrom::Start(offset))?;
            self.current = Some(header.chain(Whole(data.take(stored))));
        }
    }
}
