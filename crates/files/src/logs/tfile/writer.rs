//! Writes a TFile with one record in each block, so that a reader can go straight to a container.

use std::io::{self, Write};
use std::ops::Range;

use super::encoding::{
    ACLS, BLOCK_INDEX, MAGIC, OWNER, RECORD_INDEX, VERSION, VIEW_ACL, ValueWriter, number, string,
};
use crate::java::data::utf;
use crate::logs::Upload;
use crate::logs::block::{Compression, Output};

fn region((range, raw): (Range<u64>, u64)) -> Vec<u8> {
    [range.start, range.end - range.start, raw].map(|value| number(value as i64)).concat()
}

struct Writer<'a> {
    out: Output<'a>,
    compression: Compression,
    keys: Vec<Vec<u8>>,
    regions: Vec<u8>,
}

impl Writer<'_> {
    fn record(&mut self, key: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let key = string(utf(key)?);
        let block = self.out.block(self.compression, |out| {
            out.write_all(&key)?;
            let mut value = ValueWriter::new(out);
            fill(&mut value)?;
            value.finish()
        })?;
        self.keys.push(key);
        self.regions.extend(region(block));
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        let count = number(self.keys.len() as i64);
        let blocks = self.keys.iter().flat_map(|key| string([&key[..], &number(1)].concat()));
        let indexes = [
            ("data:TFile.meta", [&VERSION[..], &count, &string("")].concat()),
            (RECORD_INDEX, self.keys.iter().take(1).flat_map(string).chain(blocks).collect()),
            (BLOCK_INDEX, [string(self.compression.name()), count, self.regions].concat()),
        ];
        let mut list = number(indexes.len() as i64);
        for (name, bytes) in indexes {
            let block = self.out.block(Compression::None, |out| out.write_all(&bytes))?;
            list.extend([string(name), string(Compression::None.name()), region(block)].concat());
        }
        let start = self.out.position.to_be_bytes();
        self.out.write_all(&[&list[..], &start, &VERSION, &MAGIC].concat())?;
        self.out.flush()
    }
}

pub(in crate::logs) fn write(upload: &Upload<'_>, file: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer {
        out: Output::new(file),
        compression: upload.compression(),
        keys: Vec::new(),
        regions: Vec::new(),
    };
    writer.out.write_all(&MAGIC)?;
    writer.record("VERSION", |out| out.write_all(&1_i32.to_be_bytes()))?;
    writer.record(ACLS, |out| {
        upload.view_acl.iter().try_for_each(|acl| out.write_all(&[utf(VIEW_ACL)?, utf(acl)?].concat()))
    })?;
    writer.record(OWNER, |out| out.write_all(&utf(upload.owner)?))?;
    for (container, logs) in upload.containers {
        writer.record(&container.to_string(), |out| {
            logs.iter().try_for_each(|log| {
                out.write_all(&[utf(&log.name)?, utf(&log.bytes.to_string())?].concat())?;
                upload.copy(log, out)
            })
        })?;
    }
    writer.finish()
}
