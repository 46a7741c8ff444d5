//! Why Kerberos failed, with the usual causes in an operator's words.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "Kerberos needs MIT's GSSAPI library, which is libgssapi-krb5-2 on Debian and krb5-libs on Red Hat ({0})"
    )]
    NoLibrary(String),
    /// `text` is the library's.
    #[error("{} ({text})", cause(*.code, .text))]
    Library { code: i32, text: String },
    #[error("the server says that it is {offered:.300?}, which does not fit {key} at that address")]
    OtherServer { offered: String, key: &'static str },
    #[error("{0}")]
    Refused(&'static str),
}

/// The codes are those of MIT's `krb5.h`, counted from the start of its table.
const TABLE: i32 = -1_765_328_384;
const UNKNOWN_SERVER: i32 = 7;

impl Error {
    pub(crate) fn is_unknown_server(&self) -> bool {
        matches!(self, Self::Library { code, .. } if *code == TABLE + UNKNOWN_SERVER)
    }
}

/// Through SPNEGO the library gives a made-up code, so an acceptor's faults are known by their text.
const TEXTS: [(&str, i32); 9] = [
    ("Decrypt integrity check failed", 31),
    ("cannot decrypt ticket", 31),
    ("Cannot decrypt ticket", 31),
    ("Ticket expired", 32),
    ("Ticket not yet valid", 33),
    ("Request is a replay", 34),
    ("Clock skew too great", 37),
    ("keytab is likely out of date", 44),
    ("not found in keytab", 45),
];

fn cause(code: i32, text: &str) -> &'static str {
    let by_text = TEXTS.iter().find(|(words, _)| text.contains(words)).map(|&(_, number)| number);
    match by_text.unwrap_or(code.wrapping_sub(TABLE)) {
        6 => "the KDC does not know this principal",
        UNKNOWN_SERVER => "the KDC does not know the server's principal: check the host name in it",
        24 | 31 | 41 | 44 => "the key does not match: the keytab is out of date, or the ticket is forged",
        32 => "the ticket has expired: run kinit",
        33 | 37 => "the clock is off: this machine, its peer and the KDC must agree on the time",
        34 => "the ticket was replayed",
        35 | 45 | 181 => "the principal is not in the keytab: check the host name in it",
        141 | 195 => "there is no ticket: run kinit",
        154 | 220 | 224 => "no KDC is known for the realm: check krb5.conf, or KRB5_CONFIG",
        156 => "the KDC does not answer",
        _ => "Kerberos has failed",
    }
}
