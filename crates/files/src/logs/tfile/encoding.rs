//! TFile's own numbers, strings and chunked values.

use std::io::{self, ErrorKind, Read, Write};

use crate::java::data::{damaged, read_array, read_bytes};

pub(in crate::logs) const MAGIC: [u8; 16] = 0xd111d368_91b5d7b6_39df4140_92bae150_u128.to_be_bytes();
pub(super) const VERSION: [u8; 4] = [0, 1, 0, 0];
pub(super) const OWNER: &str = "APPLICATION_OWNER";
pub(super) const ACLS: &str = "APPLICATION_ACL";
pub(super) const VIEW_ACL: &str = "VIEW_APP";
/// The blocks that say where each block lies, and how many records it has.
pub(super) const BLOCK_INDEX: &str = "data:BCFile.index";
pub(super) const RECORD_INDEX: &str = "data:TFile.index";

/// For one, two and three bytes after the first: the least and the greatest first byte, and what it is offset by.
const SHORT_FORMS: [(i64, i64, i64); 3] = [(-72, -33, -52), (-104, -73, -88), (-120, -105, -112)];
const LONG_FORM: i64 = -129;
const CHUNK_BYTES: usize = 1 << 20;
const MAX_STRING_BYTES: i64 = 1 << 17;

pub(super) fn number(value: i64) -> Vec<u8> {
    let with_low = |first: i64, count: usize| [&[first as u8], &value.to_be_bytes()[8 - count..]].concat();
    if (-32..=127).contains(&value) {
        return with_low(value, 0);
    }
    for (count, (least, most, offset)) in (1..).zip(SHORT_FORMS) {
        let first = (value >> (8 * count)) + offset;
        if (least..=most).contains(&first) {
            return with_low(first, count);
        }
    }
    let count = (4..8).find(|count| matches!(value >> (8 * count - 1), 0 | -1)).unwrap_or(8);
    with_low(count as i64 + LONG_FORM, count)
}

pub(super) fn read_number(input: &mut impl Read) -> io::Result<i64> {
    let first = i64::from(i8::from_be_bytes(read_array(input)?));
    let short = (1..).zip(SHORT_FORMS).find(|(_, (least, most, _))| (*least..=*most).contains(&first));
    let (high, count) = match short {
        Some((count, (.., offset))) => (first - offset, count),
        None if first >= -32 => (first, 0),
        None => (i8::from_be_bytes(read_array(input)?).into(), first - LONG_FORM - 1),
    };
    (0..count).try_fold(high, |value, _| Ok(value << 8 | i64::from(read_array::<1>(input)?[0])))
}

pub(super) fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&number(bytes.as_ref().len() as i64), bytes.as_ref()].concat()
}

pub(super) fn read_string(input: &mut impl Read) -> io::Result<Vec<u8>> {
    match read_number(input)? {
        length @ 0..=MAX_STRING_BYTES => read_bytes(input, length as u64),
        _ => Err(damaged("a key has an impossible length")),
    }
}

/// Writes a record's value. Each chunk has its length in front, which is negative for all but the last.
pub(super) struct ValueWriter<'a> {
    out: &'a mut dyn Write,
    chunk: Vec<u8>,
}

impl<'a> ValueWriter<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        Self { out, chunk: Vec::new() }
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.out.write_all(&string(self.chunk))
    }
}

impl Write for ValueWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() >= CHUNK_BYTES {
            self.out.write_all(&number(-(self.chunk.len() as i64)))?;
            self.out.write_all(&self.chunk)?;
            self.chunk.clear();
        }
        self.chunk.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct ValueReader<R> {
    chunk: io::Take<R>,
    is_last: bool,
}

impl<R: Read> ValueReader<R> {
    pub(super) fn new(input: R) -> Self {
        Self { chunk: input.take(0), is_last: false }
    }
}

impl<R: Read> Read for ValueReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.limit() == 0 && !self.is_last {
            let length = read_number(self.chunk.get_mut())?;
            self.chunk.set_limit(length.unsigned_abs());
            self.is_last = length >= 0;
        }
        match self.chunk.read(buffer)? {
            0 if self.chunk.limit() > 0 && !buffer.is_empty() => Err(ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_takes_the_shortest_form_and_reads_back() {
        let edges = [127, 128, 5119, 5120, -32, -33, 1_048_575, 1_048_576, 1 << 27, 1 << 31, i64::MIN];
        assert_eq!(edges.map(|value| number(value).len()), [1, 2, 2, 3, 1, 2, 3, 4, 5, 6, 9]);
        for value in (0..63).flat_map(|bit| [1 << bit, (1 << bit) - 1, -(1 << bit), -(1 << bit) - 1]) {
            assert_eq!(read_number(&mut &*number(value)).unwrap(), value);
        }
    }
}
