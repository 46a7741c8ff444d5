//! From PEM files and key stores to the settings of rustls, for a web port and for its callers.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use heddle_conf::key_stores::{Authorities, Certificate, KeyStore};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use ureq::tls::{RootCerts, TlsConfig};

use crate::secret_file::fault;
use crate::watched::Watched;
use crate::{key_store, secret_file};

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but the provider that has it takes minutes to build"
)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A renewed certificate serves the next connection.
pub fn server(certificate: &Certificate) -> io::Result<ServerConfig> {
    let certificate = match certificate.clone() {
        Certificate::Pem { chain, key } => {
            Watched::start(vec![chain.clone(), key.clone()], move || from_pem(&chain, &key))
        }
        Certificate::SslServerFile(file) => {
            let store = |file: &Path| {
                KeyStore::of_server(file).map_err(|report| io::Error::other(report.to_string()))
            };
            Watched::start(vec![store(&file)?.path, file.clone()], move || from_key_store(&store(&file)?))
        }
    }?;
    let builder = ServerConfig::builder_with_provider(provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(builder.with_no_client_auth().with_cert_resolver(certificate))
}

fn trusted(authorities: &Authorities) -> io::Result<Vec<CertificateDer<'static>>> {
    match authorities {
        Authorities::System => Ok(rustls_native_certs::load_native_certs().certs),
        Authorities::Pem(path) => certificates(path),
        Authorities::TrustStore(store) => {
            Ok(key_store::read(store, false)?.trusted.into_iter().map(Into::into).collect())
        }
        Authorities::SslClientFile(file) => {
            let store = KeyStore::of_client(file).map_err(|report| io::Error::other(report.to_string()))?;
            trusted(&store.map(Authorities::TrustStore).unwrap_or_default())
        }
    }
}

/// For calls to a web port.
pub fn client(authorities: &Authorities) -> io::Result<TlsConfig> {
    let roots: Vec<_> =
        trusted(authorities)?.iter().map(|der| ureq::tls::Certificate::from_der(der).to_owned()).collect();
    let builder = TlsConfig::builder().unversioned_rustls_crypto_provider(provider().into());
    Ok(builder.root_certs(RootCerts::new_with_certs(&roots)).build())
}

/// For LDAP and ZooKeeper. The client shows the key in `own`, if it is asked for one.
pub fn stream_client(authorities: &Authorities, own: Option<&KeyStore>) -> io::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted(authorities)?);
    let builder = ClientConfig::builder_with_provider(provider().into());
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots);
    Ok(match own {
        Some(store) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(from_key_store(store)?)))
        }
        None => builder.with_no_client_auth(),
    })
}

fn from_key_store(store: &KeyStore) -> io::Result<CertifiedKey> {
    let (key, chain) = key_store::read(store, true)?
        .identity
        .ok_or_else(|| fault(&store.path, "it holds no private key."))?;
    CertifiedKey::from_der(
        chain.into_iter().map(Into::into).collect(),
        PrivateKeyDer::Pkcs8(key.into()),
        &provider(),
    )
    .map_err(|cause| fault(&store.path, format!("its key cannot be used ({cause}).")))
}

/// Text that was pasted into a file often keeps its indent.
fn unindented(pem: &str) -> Vec<u8> {
    pem.lines().flat_map(|line| line.trim().bytes().chain([b'\n'])).collect()
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let pem = unindented(&secret_file::read_public(path)?);
    let read: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    read.ok().filter(|all| !all.is_empty()).ok_or_else(|| fault(path, "it holds no certificate in PEM."))
}

fn from_pem(chain: &Path, key: &Path) -> io::Result<CertifiedKey> {
    let certificates = certificates(chain)?;
    let secret = PrivateKeyDer::from_pem_slice(&unindented(&secret_file::read(key)?))
        .map_err(|_| fault(key, "it holds no private key in PEM, or only one that needs a passphrase."))?;
    CertifiedKey::from_der(certificates, secret, &provider())
        .map_err(|cause| fault(key, format!("it is not a key for {} ({cause}).", chain.display())))
}

impl ResolvesServerCert for Watched<CertifiedKey> {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.load().clone())
    }
}

impl fmt::Debug for Watched<CertifiedKey> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the web port's certificate")
    }
}
