//! Writes one JSON object a member at a time, so that a long reply is never held whole.

use std::{io, mem};

use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter};

/// An open object or array.
struct Level {
    is_array: bool,
    is_empty: bool,
}

pub struct JsonWriter {
    pub out: Vec<u8>,
    levels: Vec<Level>,
    writes_empty_as_null: bool,
}

impl JsonWriter {
    pub fn new(writes_empty_as_null: bool) -> Self {
        Self {
            out: Vec::new(),
            levels: vec![Level { is_array: false, is_empty: true }],
            writes_empty_as_null,
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.writes_empty_as_null = false;
        self.end_object("")
    }

    pub fn begin_object(&mut self, name: &str) -> io::Result<()> {
        self.begin_member(name)?;
        self.levels.push(Level { is_array: false, is_empty: true });
        Ok(())
    }

    pub fn end_object(&mut self, _: &str) -> io::Result<()> {
        match self.levels.pop().is_some_and(|level| level.is_empty) {
            true if self.writes_empty_as_null => return CompactFormatter.write_null(&mut self.out),
            true => CompactFormatter.begin_object(&mut self.out)?,
            false => {}
        }
        CompactFormatter.end_object(&mut self.out)
    }

    pub fn begin_list(&mut self, name: &str) -> io::Result<()> {
        self.begin_member(name)?;
        self.levels.push(Level { is_array: true, is_empty: true });
        CompactFormatter.begin_array(&mut self.out)
    }

    pub fn end_list(&mut self) -> io::Result<()> {
        self.levels.pop();
        CompactFormatter.end_array(&mut self.out)
    }

    pub fn subtype(&mut self, name: &str) -> io::Result<()> {
        self.text("type", name)
    }

    pub fn text(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.value(name, text)
    }

    pub fn value(&mut self, name: &str, value: impl Serialize) -> io::Result<()> {
        self.begin_member(name)?;
        Ok(serde_json::to_writer(&mut self.out, &value)?)
    }

    /// An array's items go without their name. An object is opened only now, since an empty one may be null.
    fn begin_member(&mut self, name: &str) -> io::Result<()> {
        let level = self.levels.last_mut().expect("the outermost object stays open");
        let (is_first, out) = (mem::take(&mut level.is_empty), &mut self.out);
        if level.is_array {
            return CompactFormatter.begin_array_value(out, is_first);
        }
        if is_first {
            CompactFormatter.begin_object(out)?;
        }
        CompactFormatter.begin_object_key(out, is_first)?;
        serde_json::to_writer(&mut *out, name)?;
        CompactFormatter.begin_object_value(out)
    }
}
