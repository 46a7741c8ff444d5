//! A whole connection's bytes, read by both kinds of server and by both kinds of client.
#![no_main]

use heddle_fuzz::{PROTOCOL, seeds, serve, token};
use heddle_wire::client::{Login, Session};
use heddle_wire::frame;

libfuzzer_sys::fuzz_target!(init: seeds::sow("frames", &seeds::frames()), |input: &[u8]| {
    // How the network cuts a stream must not change the answers.
    let whole = input.len().max(1);
    assert_eq!(serve::<false>(input, whole), serve::<false>(input, 5));
    assert_eq!(serve::<true>(input, whole), serve::<true>(input, 11));

    for login in [Login::User("ann".into()), Login::Token(token(), Default::default())] {
        let (mut rest, mut out) = (input, Vec::new());
        let mut client = Session::start(PROTOCOL, login, &mut out);
        while let Ok(Some(frame)) = frame::take(&mut rest, 4096)
            && client.receive(frame, &mut out).is_ok()
        {}
    }
});
