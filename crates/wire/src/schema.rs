//! Declares each message once, as a prost struct and as a table that describes it.
//!
//! A field is its number, its name and a Rust type. A plain field is always written, zero or not, since
//! Java reads an absent one as null; when it is absent from the input it reads as its default. An `Option`
//! is for fields whose absence means something. Fields that Heddle has no use for are left out, and
//! skipped when read.

use prost::encoding::{self, DecodeContext, WireType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Always,
    Optional,
    Repeated,
}

#[derive(Debug)]
pub struct Field {
    pub number: u32,
    pub name: &'static str,
    pub label: Label,
    /// The protobuf type: `int32`, `string`, `enumeration`, `message` and so on.
    pub kind: &'static str,
    /// The Rust type of one value.
    pub type_name: &'static str,
    pub default: Option<&'static str>,
    pub nested: Option<fn() -> &'static MessageSchema>,
}

#[derive(Debug)]
pub struct MessageSchema {
    pub name: &'static str,
    pub fields: &'static [Field],
}

#[derive(Debug)]
pub struct EnumSchema {
    pub name: &'static str,
    pub values: &'static [(&'static str, i32)],
}

pub trait HasSchema {
    const SCHEMA: MessageSchema;
}

impl MessageSchema {
    /// Whether the encoded message holds more than `limit` list entries, at any depth.
    ///
    /// An empty entry takes two bytes on the wire and up to a few hundred once decoded, so the frame size
    /// alone does not bound memory.
    pub fn has_more_entries_than(&self, limit: usize, encoded: &[u8]) -> bool {
        let mut entries = 0;
        if encoded.len() > limit {
            self.count_entries(encoded, &mut entries, 0);
        }
        entries > limit
    }

    /// Stops at damage, which is where decoding stops too.
    fn count_entries(&self, mut encoded: &[u8], entries: &mut usize, depth: u32) -> Option<()> {
        const DECODER_DEPTH: u32 = 100;
        while !encoded.is_empty() && depth <= DECODER_DEPTH {
            let (number, wire_type) = encoding::decode_key(&mut encoded).ok()?;
            let field = self.fields.iter().find(|field| field.number == number);
            let is_list = field.is_some_and(|field| field.label == Label::Repeated);
            let Some(field) = field.filter(|_| wire_type == WireType::LengthDelimited) else {
                *entries += usize::from(is_list);
                encoding::skip_field(wire_type, number, &mut encoded, DecodeContext::default()).ok()?;
                continue;
            };
            let inner = crate::frame::take_delimited(&mut encoded).ok()?;
            *entries += match field.kind {
                "message" | "string" | "bytes" => usize::from(is_list),
                // Packed numbers, each of which ends in a byte without the top bit.
                _ => inner.iter().filter(|&&byte| byte < 0x80).count(),
            };
            if let Some(schema) = field.nested {
                schema().count_entries(inner, entries, depth + 1)?;
            }
        }
        Some(())
    }
}

/// Declares a module's messages, and `MESSAGES`, which lists them.
macro_rules! messages {
    ($($(#[$meta:meta])* struct $name:ident { $($fields:tt)* })*) => {
        $(message!(@next [$(#[$meta])* $name] [] $($fields)* ,);)*
        pub(super) const MESSAGES: &[&$crate::schema::MessageSchema] = &[$(&<$name as $crate::schema::HasSchema>::SCHEMA),*];
    };
}

/// Works through one message's fields: `@next` reads a field's label, and `@kind` its type.
macro_rules! message {
    (@next [$(#[$meta:meta])* $name:ident] [$({
        [$number:tt $field:ident $label:ident $presence:ident [$($wrapper:ident)?] [$($default:tt)?]]
        $type_name:ident $kind:ident [$($of:tt)?] $value:ty, $nested:expr
    })*] $(,)?) => {
        #[derive(Clone, PartialEq, ::prost::Message)]
        $(#[$meta])*
        pub struct $name {$(
            #[prost($kind $($of)?, $presence, tag = $number $(, default = $default)?)]
            pub $field: message!(@type [$($wrapper)?] $value),
        )*}

        impl $crate::schema::HasSchema for $name {
            const SCHEMA: $crate::schema::MessageSchema = $crate::schema::MessageSchema {
                name: stringify!($name),
                fields: &[$($crate::schema::Field {
                    number: $number,
                    name: stringify!($field),
                    label: $crate::schema::Label::$label,
                    kind: stringify!($kind),
                    type_name: stringify!($type_name),
                    default: message!(@default $($default)?),
                    nested: $nested,
                }),*],
            };
        }
    };
    (@next $head:tt $done:tt $n:tt $field:ident: Option<$($ty:ident)+> $(= $default:tt)?, $($rest:tt)*) => {
        message!(@kind [$($ty)+] $head $done [$n $field Optional optional [Option] [$($default)?]] $($rest)*);
    };
    (@next $head:tt $done:tt $n:tt $field:ident: Vec<$($ty:ident)+>, $($rest:tt)*) => {
        message!(@kind [$($ty)+] $head $done [$n $field Repeated repeated [Vec] []] $($rest)*);
    };
    (@next $head:tt $done:tt $n:tt $field:ident: $($ty:ident)+ $(= $default:tt)?, $($rest:tt)*) => {
        message!(@kind [$($ty)+] $head $done [$n $field Always required [] [$($default)?]] $($rest)*);
    };

    (@kind [i32] $($rest:tt)*) => { message!(@add [i32 int32 [] i32, None] $($rest)*); };
    (@kind [zigzag i32] $($rest:tt)*) => { message!(@add [i32 sint32 [] i32, None] $($rest)*); };
    (@kind [i64] $($rest:tt)*) => { message!(@add [i64 int64 [] i64, None] $($rest)*); };
    (@kind [u32] $($rest:tt)*) => { message!(@add [u32 uint32 [] u32, None] $($rest)*); };
    (@kind [u64] $($rest:tt)*) => { message!(@add [u64 uint64 [] u64, None] $($rest)*); };
    (@kind [f32] $($rest:tt)*) => { message!(@add [f32 float [] f32, None] $($rest)*); };
    (@kind [bool] $($rest:tt)*) => { message!(@add [bool bool [] bool, None] $($rest)*); };
    (@kind [String] $($rest:tt)*) => { message!(@add [String string [] String, None] $($rest)*); };
    (@kind [Bytes] $($rest:tt)*) => { message!(@add [Bytes bytes [] Vec<u8>, None] $($rest)*); };
    (@kind [enum $ty:ident] $($rest:tt)*) => { message!(@add [$ty enumeration [($ty)] i32, None] $($rest)*); };
    (@kind [$ty:ident] $($rest:tt)*) => {
        message!(@add [$ty message [] $ty, Some(|| &<$ty as $crate::schema::HasSchema>::SCHEMA)] $($rest)*);
    };
    (@add [$($kind:tt)*] $head:tt [$($done:tt)*] $field:tt $($rest:tt)*) => {
        message!(@next $head [$($done)* { $field $($kind)* }] $($rest)*);
    };

    (@type [] $value:ty) => { $value };
    (@type [$wrapper:ident] $value:ty) => { $wrapper<$value> };
    (@default) => { None };
    (@default $default:tt) => { Some($default) };
}

/// Declares a module's enumerations, and `ENUMS`, which lists them.
macro_rules! enumerations {
    ($(enum $name:ident { $($variant:ident = $value:tt),* $(,)? })*) => {
        $(
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ::prost::Enumeration)]
            #[repr(i32)]
            pub enum $name { $($variant = $value),* }
        )*
        pub(super) const ENUMS: &[$crate::schema::EnumSchema] = &[$($crate::schema::EnumSchema {
            name: stringify!($name),
            values: &[$((stringify!($variant), $value)),*],
        }),*];
    };
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::HasSchema;
    use crate::messages::*;

    #[test]
    fn a_plain_field_is_written_even_when_zero() {
        assert_eq!(Priority { priority: 0 }.encode_to_vec(), [8, 0]);
    }

    #[test]
    fn an_absent_field_reads_as_hadoops_default() {
        let ask = ResourceRequest::decode(&[][..]).unwrap();
        assert!(ask.relax_locality);
        assert_eq!(ask.allocation_request_id, -1);
    }

    #[test]
    fn list_entries_are_counted_at_every_depth() {
        let mut heartbeat = NodeHeartbeatRequest::default();
        heartbeat.node_status.containers_statuses = vec![ContainerStatus::default(); 7];
        heartbeat.node_status.keep_alive_applications = vec![ApplicationId::default(); 3];
        let encoded = heartbeat.encode_to_vec();
        assert!(NodeHeartbeatRequest::SCHEMA.has_more_entries_than(9, &encoded));
        assert!(!NodeHeartbeatRequest::SCHEMA.has_more_entries_than(10, &encoded));
    }

    #[test]
    fn packed_numbers_are_counted_one_by_one() {
        let encoded = GetClusterNodesRequest { node_states: vec![2, 300, -1] }.encode_to_vec();
        assert!(GetClusterNodesRequest::SCHEMA.has_more_entries_than(2, &encoded));
        assert!(!GetClusterNodesRequest::SCHEMA.has_more_entries_than(3, &encoded));
    }
}
