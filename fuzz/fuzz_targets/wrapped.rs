//! Signed and encrypted frames: any bytes come through whole, and none passes that the peer has not just sent.
#![no_main]

use heddle_fuzz::{NONCE, seeds, token};
use heddle_wire::frame;
use heddle_wire::messages::Empty;
use heddle_wire::sasl::digest::{self, DigestResponse};
use heddle_wire::sasl::{Protection, Wrapping};

/// The client's end and the server's.
fn connect(level: Protection) -> [Wrapping; 2] {
    let (response, client) =
        digest::answer(&digest::challenge(NONCE, level.into()), (&token(), level.into()), "c").unwrap();
    let server =
        DigestResponse::parse(&response, NONCE, level.into()).unwrap().verify(&token().password).unwrap();
    [client, server].map(|end| Wrapping::new(end.layer.unwrap(), &Empty {}))
}

/// The frame, without its length and its header.
fn wrap(end: &mut Wrapping, message: &[u8]) -> Vec<u8> {
    let mut out = message.to_vec();
    end.wrap(&mut out, 0);
    frame::take(&mut &*out, usize::MAX).unwrap().unwrap()[1..].into()
}

fn seeds() -> [Vec<u8>; 2] {
    [Protection::Integrity, Protection::Privacy].map(|level| wrap(&mut connect(level)[0], b"seed"))
}

libfuzzer_sys::fuzz_target!(init: seeds::sow("wrapped", &seeds()), |input: &[u8]| {
    for level in [Protection::Integrity, Protection::Privacy] {
        assert!(connect(level)[1].unwrap(input).ok().is_none_or(|message| message == b"seed"));
        if !input.is_empty() {
            let [mut client, mut server] = connect(level);
            let sent = wrap(&mut client, input);
            assert_eq!(server.unwrap(&sent).unwrap(), input);
            assert!(server.unwrap(&sent).is_err() && client.unwrap(&sent).is_err(), "replayed or reflected");
        }
    }
});
