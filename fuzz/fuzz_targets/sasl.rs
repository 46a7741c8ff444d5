//! DIGEST-MD5 text, read as a client's response and as a server's challenge.
#![no_main]

use heddle_fuzz::{NONCE, seeds, token};
use heddle_wire::sasl::digest::{self, DigestResponse};
use heddle_wire::sasl::{Protection, Protections};

libfuzzer_sys::fuzz_target!(init: seeds::sow("sasl", &seeds::digests()), |input: &[u8]| {
    let (token, all) = (token(), Protections::from_iter(Protection::ALL));
    if let Ok(response) = DigestResponse::parse(input, NONCE, all) {
        assert!(response.verify(b"a password that no seed knows").is_none());
        assert!(response.verify(&token.password).is_none() || response.identifier == token.identifier);
    }
    if let Ok((answer, expected)) = digest::answer(input, (&token, all), "cnonce")
        && let Ok(response) = DigestResponse::parse(&answer, NONCE, all)
    {
        assert_eq!(response.verify(&token.password).map(|agreed| agreed.proof), Some(expected.proof));
    }
});
