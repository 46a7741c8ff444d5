//! Java's own binary formats, which some of Hadoop's files are made of.

pub(crate) mod data;
pub(crate) mod reader;
pub(crate) mod writer;

use std::collections::BTreeMap;
use std::io;

use reader::Value;
use writer::Object;

/// A serialized `HashMap` of strings. An entry without a value is left out.
pub fn read_map(bytes: &[u8]) -> io::Result<BTreeMap<String, String>> {
    let map = Value::deserialize(bytes)?;
    map.field("loadFactor").number().ok_or_else(|| data::damaged("it is not a map"))?;
    Ok(map
        .pairs()
        .filter_map(|(key, value)| Some((key.text()?.to_owned(), value.text()?.to_owned())))
        .collect())
}

pub fn write_map<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> io::Result<Vec<u8>> {
    Object::Map(entries.map(|(key, value)| (Object::Text(key.into()), Object::Text(value.into()))).collect())
        .serialize()
}
