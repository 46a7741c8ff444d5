//! Writes the few kinds of Java object that Hadoop stores, in Java's serialization format.

use std::io;

use super::data::utf;
use super::reader::{HEADER, IS_ENUM, IS_SERIALIZABLE, WRITES_MORE, tag};

pub(crate) enum Object {
    Int(i32),
    Long(i64),
    Float(f32),
    Text(String),
    Constant {
        class: &'static str,
        name: &'static str,
    },
    List(Vec<Object>),
    Map(Vec<(Object, Object)>),
    /// Its numbers come before its other fields.
    Instance {
        class: String,
        version: i64,
        fields: Vec<(&'static str, Object)>,
    },
}

type Fields<'a> = &'a [(&'static str, Object)];

impl Object {
    pub(crate) fn serialize(&self) -> io::Result<Vec<u8>> {
        let mut out = HEADER.to_vec();
        self.write(&mut out).map(|()| out)
    }

    /// Every object describes its class afresh, which Java allows, so nothing refers back.
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Int(value) => out.extend(value.to_be_bytes()),
            Self::Long(value) => out.extend(value.to_be_bytes()),
            Self::Float(value) => out.extend(value.to_be_bytes()),
            Self::Text(text) => write_text(text, out)?,
            Self::Constant { class, name } => {
                out.push(tag::ENUM);
                for class in [class, "java.lang.Enum"] {
                    describe(class, 0, IS_SERIALIZABLE | IS_ENUM, &[], out)?;
                }
                out.push(tag::NULL);
                write_text(name, out)?;
            }
            Self::List(items) => {
                let size = items.len() as i32;
                let fields = [("size", Self::Int(size))];
                instance("java.util.ArrayList", 8_683_452_581_122_892_189, WRITES_MORE, &fields, out)?;
                write_more(&[size], items, out)?;
            }
            Self::Map(pairs) => {
                let fields = [("loadFactor", Self::Float(0.75)), ("threshold", Self::Int(0))];
                instance("java.util.HashMap", 362_498_820_763_181_265, WRITES_MORE, &fields, out)?;
                // The number of buckets, which a reader ignores, and of entries.
                write_more(
                    &[16, pairs.len() as i32],
                    pairs.iter().flat_map(|(key, value)| [key, value]),
                    out,
                )?;
            }
            Self::Instance { class, version, fields } => instance(class, *version, 0, fields, out)?,
        }
        Ok(())
    }

    fn signature(&self) -> &'static str {
        match self {
            Self::Int(_) => "I",
            Self::Long(_) => "J",
            Self::Float(_) => "F",
            Self::Text(_) => "Ljava/lang/String;",
            Self::List(_) => "Ljava/util/List;",
            Self::Map(_) => "Ljava/util/Map;",
            Self::Constant { .. } | Self::Instance { .. } => "Ljava/lang/Object;",
        }
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) -> io::Result<()> {
    out.push(tag::STRING);
    utf(text).map(|bytes| out.extend(bytes))
}

/// Its superclass, or a null, must follow.
fn describe(class: &str, version: i64, flags: u8, fields: Fields<'_>, out: &mut Vec<u8>) -> io::Result<()> {
    let count = (fields.len() as u16).to_be_bytes();
    out.extend([&[tag::CLASS][..], &utf(class)?, &version.to_be_bytes(), &[flags], &count].concat());
    for (name, value) in fields {
        let signature = value.signature();
        out.push(signature.as_bytes()[0]);
        out.extend(utf(name)?);
        if signature.len() > 1 {
            write_text(signature, out)?;
        }
    }
    out.push(tag::END_OF_BLOCK);
    Ok(())
}

fn instance(class: &str, version: i64, flags: u8, fields: Fields<'_>, out: &mut Vec<u8>) -> io::Result<()> {
    out.push(tag::OBJECT);
    describe(class, version, IS_SERIALIZABLE | flags, fields, out)?;
    out.push(tag::NULL);
    fields.iter().try_for_each(|(_, value)| value.write(out))
}

fn write_more<'a>(
    numbers: &[i32],
    objects: impl IntoIterator<Item = &'a Object>,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    out.extend([tag::BLOCK, 4 * numbers.len() as u8]);
    out.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
    objects.into_iter().try_for_each(|object| object.write(out))?;
    out.push(tag::END_OF_BLOCK);
    Ok(())
}
