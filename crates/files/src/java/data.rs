//! The plain values of Java's `DataInput` and `DataOutput`.

use std::io::{self, ErrorKind, Read};

pub(crate) fn damaged(what: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what.into())
}

pub(crate) fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// Memory grows with what is there, and not with what `length` claims.
pub(crate) fn read_bytes(input: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let count = input.take(length).read_to_end(&mut bytes)?;
    if count as u64 == length { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

pub(crate) fn skip(input: &mut impl Read, length: u64) -> io::Result<()> {
    let count = io::copy(&mut input.take(length), &mut io::sink())?;
    if count == length { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

/// What Java's `writeUTF` writes.
pub(crate) fn read_utf(input: &mut impl Read) -> io::Result<String> {
    let length = u16::from_be_bytes(read_array(input)?);
    Ok(simd_cesu8::mutf8::decode_lossy(&read_bytes(input, length.into())?).into_owned())
}

pub(crate) fn utf(text: &str) -> io::Result<Vec<u8>> {
    let bytes = simd_cesu8::mutf8::encode(text);
    let length = u16::try_from(bytes.len())
        .map_err(|_| io::Error::other("a name, an ACL or a setting is over 64 KiB"))?;
    Ok([&length.to_be_bytes(), &*bytes].concat())
}
