//! A delegation token's identifier and its text form, and the settings that come with a submission's tokens.
#![no_main]

use heddle_fuzz::seeds;
use heddle_wire::delegation::{HDFS, RESOURCE_MANAGER};
use heddle_wire::messages::{ContainerLaunchContext, Token};

libfuzzer_sys::fuzz_target!(init: seeds::sow("delegation", &seeds::delegation()), |input: &[u8]| {
    for kind in [HDFS, RESOURCE_MANAGER] {
        assert!(Token { kind: kind.into(), identifier: input.into(), ..Token::default() }.delegation().is_some());
    }
    if let Ok(token) = Token::from_text(&String::from_utf8_lossy(input)) {
        assert_eq!(Token::from_text(&token.to_text()).unwrap(), token);
    }
    drop(ContainerLaunchContext { tokens_conf: Some(input.into()), ..Default::default() }.token_settings(4096));
});
