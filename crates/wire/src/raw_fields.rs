//! A message's fields as bytes, for changing one while keeping those that Heddle does not know.

use prost::encoding::{self, DecodeContext};

use crate::frame::take_delimited;

/// Each field's number and its whole encoding. It stops at damage.
fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let start = message;
        let (number, wire_type) = encoding::decode_key(&mut message).ok()?;
        encoding::skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
        Some((number, &start[..start.len() - message.len()]))
    })
}

/// The message with only the fields whose numbers are wanted.
pub fn select(message: &[u8], is_wanted: impl Fn(u32) -> bool) -> Vec<u8> {
    let kept: Vec<_> =
        fields(message).filter(|&(number, _)| is_wanted(number)).map(|(_, field)| field).collect();
    kept.concat()
}

/// What a field of bytes, text or a message holds.
pub fn contents(message: &[u8], number: u32) -> Option<&[u8]> {
    let (_, mut field) = fields(message).filter(|&(own, _)| own == number).last()?;
    encoding::decode_key(&mut field).ok()?;
    take_delimited(&mut field).ok()
}

/// The message with other `contents` in such a field.
pub fn replace(message: &[u8], number: u32, contents: &[u8]) -> Vec<u8> {
    let mut changed = select(message, |own| own != number);
    encoding::encode_key(number, encoding::WireType::LengthDelimited, &mut changed);
    encoding::encode_varint(contents.len() as u64, &mut changed);
    changed.extend(contents);
    changed
}
