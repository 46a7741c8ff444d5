//! A principal, the rules of `auth_to_local` on the lines after it, and the `hadoop.auth` cookie.
#![no_main]

use heddle_fuzz::seeds;
use heddle_kerberos::{AuthToLocal, Principal};
use heddle_security::cookie::{CookieSigner, WebUser};

fn ann() -> WebUser {
    WebUser { user: "ann".into(), principal: "ann@R".into() }
}

fn seeds() -> [Vec<u8>; 2] {
    let rules = "rm/host@R\nRULE:[2:$1/$2@$0](rm/.*@R)s/(.*)@.*/$1x/g/L RULE:[1:$1] DEFAULT";
    [rules.into(), CookieSigner::new(b"key").issue(&ann(), 9).unwrap().into()]
}

libfuzzer_sys::fuzz_target!(init: seeds::sow("names", &seeds()), |input: &[u8]| {
    let (text, signer) = (String::from_utf8_lossy(input), CookieSigner::new(b"key"));
    let (name, rules) = text.split_once('\n').unwrap_or((&text, "DEFAULT"));
    assert!(name.parse::<Principal>().ok().is_none_or(|principal| principal.to_string() == name));
    if let Ok(Ok(short)) = AuthToLocal::parse(rules).map(|rules| rules.short_name(name)) {
        assert!(!short.contains('@'), "{short}");
    }
    assert!(signer.read(&text, 0).ok().is_none_or(|user| user == ann()));
    let user = WebUser { user: name.into(), principal: rules.into() };
    assert!(signer.issue(&user, 9).is_none_or(|cookie| signer.read(&cookie, 0).ok() == Some(user)));
});
