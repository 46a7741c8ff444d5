//! Where certificates are: in PEM files, or in the Java key stores that `ssl-server.xml` and `ssl-client.xml` name.
//!
//! Those two files hold passwords, so they are read apart from the others, and only when TLS needs them.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::properties::Layer;
use crate::reader::ConfReader;
use crate::report::{Place, Report, problem};

pub const CERTIFICATE_FILE: &str = "heddle.http.tls.certificate-file";
pub(crate) const KEY_FILE: &str = "heddle.http.tls.key-file";
const CA_FILE: &str = "heddle.http.tls.ca-file";
pub const SERVER_FILE: &str = "hadoop.ssl.server.conf";

#[derive(Clone, PartialEq, Eq)]
pub enum Password {
    Text(String),
    File(PathBuf),
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a password")
    }
}

/// JKS or PKCS #12.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyStore {
    pub path: PathBuf,
    pub password: Option<Password>,
    pub key_password: Option<Password>,
}

/// What a port that speaks TLS shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Certificate {
    Pem { chain: PathBuf, key: PathBuf },
    SslServerFile(PathBuf),
}

/// Whose certificates a client trusts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Authorities {
    #[default]
    System,
    Pem(PathBuf),
    /// The system's count if it names no trust store.
    SslClientFile(PathBuf),
    TrustStore(KeyStore),
}

fn beside_the_site_files(reader: &ConfReader, key: &str, default: &str) -> Option<PathBuf> {
    let path = reader.path(key).unwrap_or_else(|| reader.folder.join(default));
    (path.parent() != Some(Path::new("")) && path.exists()).then_some(path)
}

impl Certificate {
    /// Heddle's own keys beat Hadoop's file.
    pub(crate) fn read(reader: &ConfReader) -> Option<Self> {
        let pem = reader
            .path(CERTIFICATE_FILE)
            .zip(reader.path(KEY_FILE))
            .map(|(chain, key)| Self::Pem { chain, key });
        pem.or(beside_the_site_files(reader, SERVER_FILE, "ssl-server.xml").map(Self::SslServerFile))
    }

    pub(crate) fn advice() -> String {
        format!("Name a key store in ssl-server.xml, or PEM files in {CERTIFICATE_FILE} and {KEY_FILE}.")
    }
}

impl Authorities {
    pub(crate) fn read(reader: &ConfReader) -> Self {
        let hadoops = beside_the_site_files(reader, "hadoop.ssl.client.conf", "ssl-client.xml")
            .map(Self::SslClientFile);
        reader.path(CA_FILE).map(Self::Pem).or(hadoops).unwrap_or_default()
    }
}

impl KeyStore {
    /// From the keys `PREFIX.location`, `.password` and `.keypassword`.
    pub(crate) fn read(reader: &ConfReader, prefix: &str) -> Option<Self> {
        let password = |ending| {
            reader.text(&format!("{prefix}.{ending}")).filter(|it| !it.is_empty()).map(Password::Text)
        };
        let (password, key_password) = (password("password"), password("keypassword"));
        Some(Self { path: reader.path(&format!("{prefix}.location"))?, password, key_password })
    }

    fn named_in(file: &Path, prefix: &str) -> Result<Option<Self>, Report> {
        let mut reader = ConfReader::new(file.parent().unwrap_or(Path::new("")));
        if let Some(file) = reader.open(file) {
            reader.add(&file, Layer::File);
        }
        let store = Self::read(&reader, prefix);
        let (_, report) = reader.finish();
        if report.errors.is_empty() { Ok(store) } else { Err(report) }
    }

    pub fn of_server(file: &Path) -> Result<Self, Report> {
        let missing = || {
            problem("It names no key store.", "Set it.")
                .at(&Place::file(file), Some("ssl.server.keystore.location"))
        };
        Self::named_in(file, "ssl.server.keystore")?.ok_or_else(|| Box::new(missing()).into())
    }

    pub fn of_client(file: &Path) -> Result<Option<Self>, Report> {
        Self::named_in(file, "ssl.client.truststore")
    }
}
