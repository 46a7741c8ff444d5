//! Frames: a four-byte length, then messages that each follow their own varint length.

use prost::Message;

use crate::Malformed;

pub const MAGIC: [u8; 4] = *b"hrpc";
pub const IPC_VERSION: u8 = 9;
/// The last byte of the preamble says whether SASL follows.
pub const AUTH_NONE: u8 = 0;
pub const AUTH_SASL: u8 = 0xDF;

/// Room for most replies, which spares a new buffer several steps of growth.
const USUAL_FRAME: usize = 256;

/// Call ids below zero mark frames that are not calls.
pub mod call_id {
    pub const REFUSED: i32 = -1;
    pub const CONTEXT: i32 = -3;
    pub const PING: i32 = -4;
    pub const SASL: i32 = -33;
}

/// Takes one whole frame off the front of `input`, if it has arrived.
///
/// An oversized frame is refused by its length alone, before any of it is kept.
pub fn take<'a>(input: &mut &'a [u8], limit: usize) -> Result<Option<&'a [u8]>, Malformed> {
    let Some((length, rest)) = input.split_first_chunk() else { return Ok(None) };
    let length = u32::from_be_bytes(*length) as usize;
    if length > limit {
        return Err(Malformed::new(format!("a frame of {length} bytes is over the limit of {limit}")));
    }
    let Some((frame, rest)) = rest.split_at_checked(length) else { return Ok(None) };
    *input = rest;
    Ok(Some(frame))
}

/// Takes the bytes of the next message off the front of a frame.
pub fn take_delimited<'a>(frame: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = prost::decode_length_delimiter(&mut *frame)?;
    frame.split_off(..length).ok_or_else(|| Malformed::new("a message runs past the end of its frame"))
}

pub fn take_message<M: Message + Default>(frame: &mut &[u8]) -> Result<M, Malformed> {
    Ok(M::decode(take_delimited(frame)?)?)
}

/// Appends a frame of whatever `fill` writes.
pub fn put(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.reserve(USUAL_FRAME);
    out.extend([0; 4]);
    fill(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

pub fn put_message(out: &mut Vec<u8>, message: &impl Message) {
    message.encode_length_delimited(out).expect("a Vec grows to fit");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_taken_only_when_whole() {
        let bytes = [0, 0, 0, 2, 7, 8, 9];
        for cut in 0..6 {
            assert_eq!(take(&mut &bytes[..cut], 2), Ok(None));
        }
        let mut input = &bytes[..];
        assert_eq!(take(&mut input, 2), Ok(Some(&[7, 8][..])));
        assert_eq!(input, [9]);
    }

    #[test]
    fn an_oversized_frame_is_refused_before_its_body_arrives() {
        assert!(take(&mut &[0, 0, 0, 3][..], 2).is_err());
        assert!(take(&mut &[0xFF; 4][..], 1 << 30).is_err());
    }
}
