//! HTTPS, on the server and on an agent.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::console::rig::assert_has;
use crate::life::client::site;
use crate::run::site::{Site, http, outcome};
use crate::support::Server;

/// A certificate for 127.0.0.1 in `chain.pem`, and its key in `key.pem`.
fn certificate() -> TempDir {
    let (folder, made) =
        (TempDir::new().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    fs::write(folder.path().join("chain.pem"), format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n")))
        .unwrap();
    fs::write(folder.path().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    fs::set_permissions(folder.path().join("key.pem"), Permissions::from_mode(0o600)).unwrap();
    folder
}

#[test]
fn a_command_runs_and_its_logs_are_read_with_every_web_port_under_tls() {
    let (own, other) = (certificate(), certificate());
    let folder = own.path().display();
    let site = Site::new(&format!(
        "yarn.http.policy=https_only heddle.http.tls.certificate-file={folder}/chain.pem \
         heddle.http.tls.key-file={folder}/key.pem heddle.http.tls.ca-file={folder}/chain.pem \
         yarn.resourcemanager.webapp.https.address=127.0.0.1:0 yarn.nodemanager.webapp.https.address=127.0.0.1:0"
    ));
    let (agent, address) = (site.agent(1024), site.server.address("http"));
    let run = |words: &str, trusted: &TempDir| {
        let url = format!("https://{address}");
        outcome(
            site.heddle(words).env("HEDDLE_URL", url).env("HEDDLE_CA_FILE", trusted.path().join("chain.pem")),
        )
    };

    let (status, out, err) = run("run -- echo sealed", &own);
    assert_eq!((status, &*out), (0, "sealed\n"), "{err}");
    let app = err.split_whitespace().find(|word| word.starts_with("application_")).unwrap();
    assert_has(&run(&format!("logs {app}"), &own).1, &["sealed"]);

    assert_has(&run("scheduler", &other).2, &["certificate"]);
    for plain in [address.to_string(), agent.http.clone()] {
        assert!(http().get(format!("http://{plain}/healthz")).call().is_err());
    }
}

#[test]
fn https_without_a_certificate_or_with_anothers_key_stops_start_up() {
    let refusal = |more: &[(&str, &str)]| {
        let settings = [
            ("yarn.http.policy", "HTTPS_ONLY"),
            ("yarn.resourcemanager.webapp.https.address", "127.0.0.1:0"),
        ];
        Server::new(&[("yarn-site.xml", &site(&[&settings, more].concat()))]).refusal()
    };
    assert_has(&refusal(&[]), &["yarn.http.policy", "heddle.http.tls.certificate-file"]);

    let (own, other) = (certificate(), certificate());
    let (chain, key) = (own.path().join("chain.pem"), other.path().join("key.pem"));
    let files = [
        ("heddle.http.tls.certificate-file", chain.to_str().unwrap()),
        ("heddle.http.tls.key-file", key.to_str().unwrap()),
    ];
    assert_has(&refusal(&files), &["key.pem", "is not a key for"]);
}
