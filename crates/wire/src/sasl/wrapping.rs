//! Above `authentication`, a connection's bytes travel in WRAP frames, whose boundaries mean nothing.

use prost::Message;

use crate::messages::{RpcSasl, SaslState};
use crate::{Malformed, frame};

/// With its checksum, a piece fits the 64 KiB that both ends state as their buffer's size.
const PIECE_BYTES: usize = 63 << 10;

/// Signs, and perhaps encrypts. Each message is taken once, and only in its turn.
pub trait SecurityLayer: Send + Sync {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Malformed>;
    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Malformed>;
}

pub struct Wrapping {
    layer: Box<dyn SecurityLayer>,
    /// Encoded, for each frame that goes out.
    header: Vec<u8>,
}

impl Wrapping {
    pub fn new(layer: Box<dyn SecurityLayer>, header: &impl Message) -> Self {
        Self { layer, header: header.encode_length_delimited_to_vec() }
    }

    /// Replaces what `out` holds from `start` on.
    pub fn wrap(&mut self, out: &mut Vec<u8>, start: usize) {
        for piece in out.split_off(start).chunks(PIECE_BYTES) {
            // The other end refuses a frame without a token, and hangs up.
            let token =
                self.layer.wrap(piece).inspect_err(|why| tracing::warn!(%why, "cannot wrap a frame")).ok();
            frame::put(out, |out| {
                out.extend(&self.header);
                frame::put_message(out, &RpcSasl { state: SaslState::Wrap.into(), token, auths: Vec::new() });
            });
        }
    }

    /// Takes a frame without its header.
    pub fn unwrap(&mut self, mut body: &[u8]) -> Result<Vec<u8>, Malformed> {
        match frame::take_message(&mut body)? {
            RpcSasl { state, token: Some(token), .. } if state == SaslState::Wrap as i32 => {
                self.layer.unwrap(&token)
            }
            _ => Err(Malformed::new("a frame is not wrapped")),
        }
    }
}
