//! Java's key stores. As in Java, the file's first bytes say whether it is JKS or PKCS #12.

use std::io;

use heddle_conf::key_stores::{KeyStore, Password};
use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use sha1::{Digest, Sha1};

use crate::secret_file::{self, fault};

const JKS_MAGIC: &[u8] = b"\xfe\xed\xfe\xed\0\0\0\x02";
const DIGEST: usize = 20;
const DAMAGED: &str = "it is damaged";

/// Everything is DER.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// The first private key, with its chain.
    pub identity: Option<(Vec<u8>, Vec<Vec<u8>>)>,
    pub trusted: Vec<Vec<u8>>,
}

pub fn password(password: &Password) -> io::Result<String> {
    match password {
        Password::Text(text) => Ok(text.clone()),
        Password::File(path) => Ok(secret_file::read_public(path)?.trim().to_owned()),
    }
}

/// The private key is opened only if it is needed, since it may have a password of its own.
pub fn read(store: &KeyStore, is_key_needed: bool) -> io::Result<Contents> {
    let [own, for_key] =
        [&store.password, &store.key_password].map(|it| it.as_ref().map(password).transpose());
    let (own, for_key, bytes) = (own?, for_key?, secret_file::read_bytes(&store.path)?);
    if is_key_needed && own.is_none() {
        return Err(fault(
            &store.path,
            "no password is set for it, and Heddle reads no credential provider.",
        ));
    }
    let for_key = for_key.or(own.clone()).filter(|_| is_key_needed);
    let contents = match bytes.starts_with(JKS_MAGIC) {
        true => read_jks(&bytes, own.as_deref(), for_key.as_deref()).map_err(String::from),
        false => read_pkcs12(&bytes, &own.unwrap_or_default())
            .map_err(|cause| format!("it is neither JKS nor PKCS #12, or its password is wrong ({cause})")),
    };
    contents.map_err(|why| fault(&store.path, format!("{why}.")))
}

fn read_pkcs12(bytes: &[u8], password: &str) -> Result<Contents, p12_keystore::error::Error> {
    let mut contents = Contents::default();
    for (_, entry) in
        p12_keystore::KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Relaxed)?.entries()
    {
        match entry {
            KeyStoreEntry::PrivateKeyChain(it) => {
                let chain: Vec<_> = it.certs().iter().map(|it| it.as_der().to_vec()).collect();
                contents.trusted.extend(chain.first().cloned());
                contents.identity.get_or_insert((it.key().as_der().into(), chain));
            }
            KeyStoreEntry::Certificate(it) => contents.trusted.push(it.as_der().into()),
            _ => {}
        }
    }
    Ok(contents)
}

fn hash(password: &str, parts: &[&[u8]]) -> [u8; DIGEST] {
    let password: Vec<u8> = password.encode_utf16().flat_map(u16::to_be_bytes).collect();
    parts.iter().fold(Sha1::new_with_prefix(password), Sha1::chain_update).finalize().into()
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], &'static str> {
        self.0.split_off(..count).ok_or(DAMAGED)
    }

    fn number(&mut self, width: usize) -> Result<usize, &'static str> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes that follow their length, which has this width.
    fn sized(&mut self, width: usize) -> Result<&'a [u8], &'static str> {
        let length = self.number(width)?;
        self.take(length)
    }

    /// It follows the name of its type.
    fn certificate(&mut self) -> Result<Vec<u8>, &'static str> {
        self.sized(2).and_then(|_| self.sized(4)).map(Vec::from)
    }

    /// The contents of one DER value.
    fn der(&mut self) -> Result<&'a [u8], &'static str> {
        match self.number(2)? & 0xFF {
            long @ 0x80.. => self.sized(long - 0x80),
            length => self.take(length),
        }
    }
}

/// The key is a salt, the bytes under a stream of hashes, and a checksum.
fn open_jks_key(stored: &[u8], password: &str) -> Result<Vec<u8>, &'static str> {
    let mut parts = Fields(Fields(stored).der()?);
    let protected = parts.der().and_then(|_algorithm| parts.der())?;
    let (&salt, rest) = protected.split_first_chunk::<DIGEST>().ok_or(DAMAGED)?;
    let (hidden, checksum) = rest.split_last_chunk::<DIGEST>().ok_or(DAMAGED)?;
    let stream = std::iter::successors(Some(salt), |last| Some(hash(password, &[last]))).skip(1).flatten();
    let key: Vec<u8> = hidden.iter().zip(stream).map(|(byte, mask)| byte ^ mask).collect();
    (hash(password, &[&key]) == *checksum).then_some(key).ok_or("its key's password is wrong")
}

/// Without a password nothing is checked, as in Java.
pub fn read_jks(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Contents, &'static str> {
    const PRIVATE_KEY: usize = 1;
    let (body, checksum) = bytes.split_last_chunk::<DIGEST>().ok_or(DAMAGED)?;
    if password.is_some_and(|password| hash(password, &[b"Mighty Aphrodite", body]) != *checksum) {
        return Err("its password is wrong, or it is damaged");
    }
    let (mut fields, mut contents) =
        (Fields(body.strip_prefix(JKS_MAGIC).ok_or(DAMAGED)?), Contents::default());
    for _ in 0..fields.number(4)? {
        let (kind, _alias, _date) = (fields.number(4)?, fields.sized(2)?, fields.take(8)?);
        if kind != PRIVATE_KEY {
            contents.trusted.push(fields.certificate()?);
            continue;
        }
        let stored = fields.sized(4)?;
        let chain = (0..fields.number(4)?).map(|_| fields.certificate()).collect::<Result<Vec<_>, _>>()?;
        contents.trusted.extend(chain.first().cloned());
        if let (None, Some(password)) = (&contents.identity, key_password) {
            contents.identity = Some((open_jks_key(stored, password)?, chain));
        }
    }
    Ok(contents)
}
