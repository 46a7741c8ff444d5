//! DIGEST-MD5 text, read as a client's response and as a server's challenge.
#![no_main]

use heddle_fuzz::{NONCE, seeds, token};
use heddle_wire::sasl::{self, DigestResponse};

libfuzzer_sys::fuzz_target!(init: seeds::sow("sasl", &seeds::digests()), |input: &[u8]| {
    let token = token();
    if let Ok(response) = DigestResponse::parse(input, NONCE) {
        assert!(response.verify(b"a password that no seed knows").is_none());
        assert!(response.verify(&token.password).is_none() || response.identifier == token.identifier);
    }
    if let Ok(answer) = sasl::answer(input, &token, "cnonce")
        && let Ok(response) = DigestResponse::parse(&answer.response, NONCE)
    {
        assert_eq!(response.verify(&token.password), Some(answer.expected_proof));
    }
});
