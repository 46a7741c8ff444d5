//! Sends what a blocking reader yields, without holding up the thread that serves.

use std::io::{self, Read};

use actix_web::web::{self, Bytes};
use futures_util::{Stream, stream};

const CHUNK: u64 = 128 << 10;

/// A chunk is read only when the one before has been taken.
pub fn chunks(reader: impl Read + Send + 'static) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(reader, |mut reader| async {
        let next = web::block(|| {
            let mut chunk = Vec::with_capacity(CHUNK as usize);
            reader.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
            Ok((!chunk.is_empty()).then(|| (chunk.into(), reader)))
        });
        next.await.map_err(io::Error::other)?
    })
}

/// A part of a file, which fails if the file ends first, so that what follows is not taken for its contents.
pub struct Whole(pub io::Take<std::fs::File>);

impl Read for Whole {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        }
    }
}
