//! A keytab and a Java key store.
#![no_main]

use heddle_fuzz::seeds;
use heddle_kerberos::keytab;
use heddle_security::key_store::read_jks;

libfuzzer_sys::fuzz_target!(init: seeds::sow("key_files", &seeds::key_files()), |input: &[u8]| {
    assert!(keytab::principals(input).is_none_or(|all| all.len() <= input.len()));
    for key_password in [None, Some("secret")] {
        assert!(read_jks(input, None, key_password).ok().is_none_or(|contents| contents.identity.is_none()));
    }
    assert!(read_jks(input, Some("secret"), None).is_err());
});
