//! DIGEST-MD5's signing and encryption (RFC 2831, sections 2.3 and 2.4).

use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, Mac};
use md5::{Digest, Md5};

use super::SecurityLayer;
use crate::Malformed;

/// The best that the mechanism has, and Java's first choice.
pub(super) const CIPHER: &str = "3des";
const BLOCK: usize = 8;
const MAC: usize = 10;
const TRAILER: usize = 6;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Client,
    Server,
}

struct Direction<C> {
    signer: Hmac<Md5>,
    cipher: Option<C>,
    sequence: u32,
}

pub(super) struct DigestLayer {
    sending: Direction<cbc::Encryptor<TdesEde2>>,
    receiving: Direction<cbc::Decryptor<TdesEde2>>,
}

/// DES takes seven bits from each byte of its key.
fn des_keys(bits: &[u8; 16]) -> [u8; 16] {
    let bits = u128::from_be_bytes(*bits);
    std::array::from_fn(|at| (bits >> (120 - 7 * at)) as u8 & 0xFE)
}

impl<C: KeyIvInit> Direction<C> {
    fn new(secret: &[u8; 16], way: &str, encrypts: bool) -> Self {
        let derive = |label: String| -> [u8; 16] {
            Md5::new().chain_update(secret).chain_update(label).finalize().into()
        };
        let signing = derive(format!("Digest session key to {way} signing key magic constant"));
        let sealing = derive(format!("Digest H(A1) to {way} sealing key magic constant"));
        let cipher =
            || C::new_from_slices(&des_keys(&sealing), &sealing[BLOCK..]).expect("the lengths are right");
        let signer = Hmac::new_from_slice(&signing).expect("HMAC takes a key of any length");
        Self { signer, cipher: encrypts.then(cipher), sequence: 0 }
    }

    /// The signer for the next message, and what follows that message.
    fn next(&mut self) -> (Hmac<Md5>, [u8; TRAILER]) {
        let sequence @ [a, b, c, d] = self.sequence.to_be_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        (self.signer.clone().chain_update(sequence), [0, 1, a, b, c, d])
    }
}

impl DigestLayer {
    pub(super) fn new(secret: &[u8; 16], side: Side, encrypts: bool) -> Self {
        let (sent, received) = match side {
            Side::Client => ("client-to-server", "server-to-client"),
            Side::Server => ("server-to-client", "client-to-server"),
        };
        Self {
            sending: Direction::new(secret, sent, encrypts),
            receiving: Direction::new(secret, received, encrypts),
        }
    }

    fn open(&mut self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let (signer, trailer) = self.receiving.next();
        let (mut message, mut padding) = (wrapped.strip_suffix(&trailer)?.to_vec(), 0);
        let signed = message.len().checked_sub(MAC)?;
        if let Some(cipher) = &mut self.receiving.cipher {
            let (blocks, []) = message.as_chunks_mut::<BLOCK>() else { return None };
            blocks.iter_mut().for_each(|block| cipher.decrypt_block(block.into()));
            let count = *message[..signed].last().filter(|count| (1..=BLOCK as u8).contains(count))?;
            padding = Some(count.into())
                .filter(|&length| message[..signed].ends_with(&[count; BLOCK][..length]))?;
        }
        signer.chain_update(&message[..signed - padding]).verify_truncated_left(&message[signed..]).ok()?;
        message.truncate(signed - padding);
        Some(message)
    }
}

impl SecurityLayer for DigestLayer {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Malformed> {
        let (signer, trailer) = self.sending.next();
        let mac = signer.chain_update(message).finalize().into_bytes();
        let padding = if self.sending.cipher.is_some() { BLOCK - (message.len() + MAC) % BLOCK } else { 0 };
        let mut wrapped = [message, &[padding as u8; BLOCK][..padding], &mac[..MAC], &trailer].concat();
        if let Some(cipher) = &mut self.sending.cipher {
            // The trailer is shorter than a block, and so stays as it is.
            wrapped
                .as_chunks_mut::<BLOCK>()
                .0
                .iter_mut()
                .for_each(|block| cipher.encrypt_block(block.into()));
        }
        Ok(wrapped)
    }

    /// Every fault has the same message, which so says nothing of the padding.
    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Malformed> {
        self.open(wrapped).ok_or(Malformed::new("a wrapped frame is forged, replayed or out of order"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(encrypts: bool) -> [DigestLayer; 2] {
        [Side::Client, Side::Server].map(|side| DigestLayer::new(&[7; 16], side, encrypts))
    }

    #[test]
    fn messages_of_every_length_arrive_and_only_privacy_hides_them() {
        for encrypts in [false, true] {
            let [mut client, mut server] = pair(encrypts);
            for message in (0..20).map(|length| [b"a secret", &[0; 20][..length]].concat()) {
                let wrapped = client.wrap(&message).unwrap();
                assert_eq!(wrapped.starts_with(&message), !encrypts);
                assert_eq!(server.unwrap(&wrapped).unwrap(), message);
            }
        }
    }

    #[test]
    fn a_frame_that_is_altered_cut_replayed_or_sent_back_is_refused() {
        for encrypts in [false, true] {
            let [mut client, mut server] = pair(encrypts);
            let wrapped = client.wrap(b"kill application 1").unwrap();
            for at in 0..wrapped.len() {
                let mut altered = wrapped.clone();
                altered[at] ^= 1;
                assert!(
                    pair(encrypts)[1].unwrap(&altered).is_err()
                        && pair(encrypts)[1].unwrap(&wrapped[at + 1..]).is_err()
                );
            }
            assert!(client.unwrap(&wrapped).is_err());
            assert!(server.unwrap(&wrapped).is_ok() && server.unwrap(&wrapped).is_err());
        }
    }
}
