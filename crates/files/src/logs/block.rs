//! A run of bytes that is compressed by itself, and the plain values that both formats are made of.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::path::Path;

use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

use crate::Source;
use crate::java::data::damaged;

/// Of an index, which is read whole.
const MAX_INDEX_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    /// Hadoop calls it `gz`.
    Zlib,
}

impl Compression {
    pub(super) fn name(self) -> &'static str {
        if self == Self::Zlib { "gz" } else { "none" }
    }

    pub(super) fn named(name: &str) -> io::Result<Self> {
        let found = [Self::None, Self::Zlib].into_iter().find(|it| it.name() == name);
        found.ok_or_else(|| damaged(format!("it is compressed with {name:.40?}, which Heddle cannot read")))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    pub range: Range<u64>,
    pub compression: Compression,
}

impl Block {
    pub(super) fn at(
        start: i64,
        length: i64,
        compression: Compression,
        file_length: u64,
    ) -> io::Result<Self> {
        let end = start.checked_add(length).and_then(|end| u64::try_from(end).ok());
        let end = end.filter(|end| start >= 0 && length >= 0 && *end <= file_length);
        Ok(Self {
            range: start as u64..end.ok_or_else(|| damaged("a part lies outside the file"))?,
            compression,
        })
    }

    /// The `length` bytes before `end`.
    pub(super) fn before(end: u64, length: u64) -> io::Result<Self> {
        let start = end.checked_sub(length).ok_or_else(|| damaged("it is too short"))?;
        Ok(Self { range: start..end, compression: Compression::None })
    }

    pub(super) fn open(&self, files: &dyn Source, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        let stored = files.read(path, self.range.clone())?;
        Ok(match self.compression {
            Compression::None => Box::new(BufReader::with_capacity(BUFFER_BYTES, stored)),
            Compression::Zlib => Box::new(BufReader::with_capacity(BUFFER_BYTES, ZlibDecoder::new(stored))),
        })
    }

    pub(super) fn whole(&self, files: &dyn Source, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.open(files, path)?.take(MAX_INDEX_BYTES).read_to_end(&mut bytes)? as u64 {
            MAX_INDEX_BYTES => Err(damaged(format!("its index is over {} MiB", MAX_INDEX_BYTES >> 20))),
            _ => Ok(bytes),
        }
    }
}

/// Knows how much has been written through it.
pub(super) struct Counting<W> {
    inner: W,
    pub position: u64,
}

impl<W: Write> Write for Counting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&count| self.position += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

pub(super) type Output<'a> = Counting<BufWriter<&'a mut dyn Write>>;

impl<'a> Output<'a> {
    pub(super) fn new(file: &'a mut dyn Write) -> Self {
        Self { inner: BufWriter::with_capacity(BUFFER_BYTES, file), position: 0 }
    }

    /// Returns where the block lies, and its size before compression.
    pub(super) fn block(
        &mut self,
        compression: Compression,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<(Range<u64>, u64)> {
        let start = self.position;
        let raw = match compression {
            Compression::None => fill(self).map(|()| self.position - start)?,
            Compression::Zlib => {
                let mut encoder = Counting {
                    inner: ZlibEncoder::new(&mut *self, flate2::Compression::fast()),
                    position: 0,
                };
                fill(&mut encoder)?;
                encoder.inner.finish()?;
                encoder.position
            }
        };
        Ok((start..self.position, raw))
    }
}
