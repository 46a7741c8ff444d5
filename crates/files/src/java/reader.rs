//! Reads Java's serialization format as plain data. No class is looked up.

use std::io;
use std::rc::Rc;

use super::data::{damaged, read_array, read_utf, skip};

pub(crate) const HEADER: [u8; 4] = [0xAC, 0xED, 0, 5];
pub(crate) const WRITES_MORE: u8 = 0x01;
pub(crate) const IS_SERIALIZABLE: u8 = 0x02;
pub(crate) const IS_ENUM: u8 = 0x10;
const FIRST_HANDLE: u32 = 0x7E_0000;
const MAX_DEPTH: usize = 32;
/// Bounds the memory, since a byte may stand for a value.
const MAX_VALUES: usize = 4_000_000;

pub(crate) mod tag {
    pub const NULL: u8 = 0x70;
    pub const REFERENCE: u8 = 0x71;
    pub const CLASS: u8 = 0x72;
    pub const OBJECT: u8 = 0x73;
    pub const STRING: u8 = 0x74;
    pub const BLOCK: u8 = 0x77;
    pub const END_OF_BLOCK: u8 = 0x78;
    pub const ENUM: u8 = 0x7E;
}

#[derive(Clone)]
pub(crate) enum Value {
    Null,
    Number(i64),
    /// A string, or a constant's name.
    Text(Rc<str>),
    Class(Rc<Class>),
    Object(Rc<Instance>),
}

type Fields = Vec<(u8, Rc<str>)>;

pub(crate) struct Class {
    /// From the top of its hierarchy down: whether each writes more than its fields, and their types and names.
    lineage: Vec<Rc<(bool, Fields)>>,
}

#[derive(Default)]
pub(crate) struct Instance {
    fields: Vec<(Rc<str>, Value)>,
    /// What a collection holds.
    items: Vec<Value>,
    /// Of the objects that it leads to. Dropping a longer chain could overflow the stack.
    height: usize,
}

impl Value {
    pub(crate) fn deserialize(bytes: &[u8]) -> io::Result<Self> {
        let input = bytes.strip_prefix(&HEADER).ok_or_else(|| damaged("its Java data is damaged"))?;
        Reader { input, handles: Vec::new(), values: 0 }.value(0)
    }

    pub(crate) fn field(&self, name: &str) -> &Self {
        let Self::Object(object) = self else { return &Self::Null };
        object.fields.iter().find(|(own, _)| **own == *name).map_or(&Self::Null, |(_, value)| value)
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::Object(object) = self { &object.items } else { &[] }
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&Self, &Self)> {
        self.items().chunks_exact(2).map(|pair| (&pair[0], &pair[1]))
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    fn height(&self) -> usize {
        if let Self::Object(object) = self { object.height } else { 0 }
    }
}

struct Reader<'a> {
    input: &'a [u8],
    handles: Vec<Value>,
    values: usize,
}

fn too_large() -> io::Error {
    damaged("its Java data is too large or too deep")
}

impl Reader<'_> {
    fn byte(&mut self) -> io::Result<u8> {
        read_array(&mut self.input).map(u8::from_be_bytes)
    }

    fn count(&mut self, depth: usize) -> io::Result<()> {
        self.values += 1;
        if depth > MAX_DEPTH || self.values > MAX_VALUES { Err(too_large()) } else { Ok(()) }
    }

    /// A reference to a value that is still being read is null.
    fn with_handle(&mut self, read: impl FnOnce(&mut Self) -> io::Result<Value>) -> io::Result<Value> {
        let handle = self.handles.len();
        self.handles.push(Value::Null);
        read(self).inspect(|value| self.handles[handle] = value.clone())
    }

    fn value(&mut self, depth: usize) -> io::Result<Value> {
        self.count(depth)?;
        match self.byte()? {
            tag::NULL => Ok(Value::Null),
            tag::REFERENCE => {
                let handle = u32::from_be_bytes(read_array(&mut self.input)?).wrapping_sub(FIRST_HANDLE);
                self.handles
                    .get(handle as usize)
                    .cloned()
                    .ok_or_else(|| damaged("its Java data refers to nothing"))
            }
            tag::STRING => self.with_handle(|it| Ok(Value::Text(read_utf(&mut it.input)?.into()))),
            tag::CLASS => self.with_handle(|it| it.class(depth + 1)),
            tag::ENUM => self.value(depth + 1).and_then(|_class| self.with_handle(|it| it.value(depth + 1))),
            tag::OBJECT => match self.value(depth + 1)? {
                Value::Class(class) => self.with_handle(|it| it.instance(&class, depth + 1)),
                _ => Err(damaged("an object in its Java data has no class")),
            },
            other => Err(damaged(format!("its Java data has the unknown tag {other:#x}"))),
        }
    }

    fn class(&mut self, depth: usize) -> io::Result<Value> {
        let (_name, _version) = (read_utf(&mut self.input)?, read_array::<8>(&mut self.input)?);
        let (flags, mut fields) = (self.byte()?, Vec::new());
        for _ in 0..read_array(&mut self.input).map(u16::from_be_bytes)? {
            let (kind, name) = (self.byte()?, read_utf(&mut self.input)?);
            if matches!(kind, b'L' | b'[') {
                drop(self.value(depth)?)
            } else {
                self.count(depth)?
            }
            fields.push((kind, name.into()));
        }
        self.more(depth)?;
        let mut lineage =
            if let Value::Class(parent) = self.value(depth)? { parent.lineage.clone() } else { Vec::new() };
        lineage.push(Rc::new((flags & WRITES_MORE != 0, fields)));
        self.count(lineage.len()).map(|()| Value::Class(Rc::new(Class { lineage })))
    }

    fn instance(&mut self, class: &Class, depth: usize) -> io::Result<Value> {
        let mut object = Instance::default();
        for (writes_more, fields) in class.lineage.iter().map(|part| &**part) {
            for (kind, name) in fields {
                self.count(depth)?;
                let value = match kind {
                    b'L' | b'[' => self.value(depth)?,
                    b'J' | b'D' => Value::Number(i64::from_be_bytes(read_array(&mut self.input)?)),
                    b'I' | b'F' => Value::Number(i32::from_be_bytes(read_array(&mut self.input)?).into()),
                    b'S' | b'C' => Value::Number(i16::from_be_bytes(read_array(&mut self.input)?).into()),
                    _ => Value::Number(self.byte()?.into()),
                };
                object.fields.push((name.clone(), value));
            }
            if *writes_more {
                object.items.extend(self.more(depth)?);
            }
        }
        let children = object.fields.iter().map(|(_, value)| value).chain(&object.items);
        object.height = 1 + children.map(Value::height).max().unwrap_or(0);
        self.count(object.height).map(|()| Value::Object(Rc::new(object)))
    }

    /// The objects that a class writes after its fields. Its plain bytes, such as a size, are passed over.
    fn more(&mut self, depth: usize) -> io::Result<Vec<Value>> {
        let mut items = Vec::new();
        loop {
            match *self.input {
                [tag::END_OF_BLOCK, ..] => return self.byte().map(|_| items),
                [tag::BLOCK, length, ..] => skip(&mut self.input, 2 + u64::from(length))?,
                _ => items.push(self.value(depth)?),
            }
        }
    }
}
