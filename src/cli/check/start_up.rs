//! The files that a server opens only as it starts, and would exit over.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use heddle_conf::key_stores::{CERTIFICATE_FILE, Certificate, KeyStore, SERVER_FILE};
use heddle_conf::web::{TOKENS_FILE, WebSettings};
use heddle_conf::{Finding, Report};
use heddle_security::tls;
use heddle_security::tokens::Tokens;

pub(super) fn open_secret_files(web: &WebSettings, report: &mut Report) {
    if let Some(file) = &web.tokens_file {
        check(TOKENS_FILE, &[file], || Tokens::read(file).map(drop), report);
    }
    let open = || web.certificate.iter().try_for_each(|certificate| tls::server(certificate).map(drop));
    match &web.certificate {
        Some(Certificate::Pem { chain, key }) => check(CERTIFICATE_FILE, &[chain, key], open, report),
        Some(Certificate::SslServerFile(file)) => match KeyStore::of_server(file).map(|store| store.path) {
            Ok(store) if !store.exists() => {
                report.warnings.push(not_checked(SERVER_FILE, &store, "is not on this machine"))
            }
            store => check(SERVER_FILE, &[file, store.as_ref().unwrap_or(file)], open, report),
        },
        None => {}
    }
}

/// The files are often checked on another machine than the one that they are for.
pub(super) fn not_checked(key: &str, file: &Path, why: &str) -> Finding {
    let message =
        format!("{} {why}, so it was not checked. The daemon will not start without it.", file.display());
    let fix = Some("On the daemon's machine, its account must be able to read the file. Run the check there, as that account.".to_owned());
    Finding { key: Some(key.to_owned()), message, fix, ..Finding::default() }
}

fn check(key: &str, files: &[&Path], open: impl FnOnce() -> io::Result<()>, report: &mut Report) {
    let finding = |message| Finding { key: Some(key.to_owned()), message, ..Finding::default() };
    let is_closed =
        |file: &&&Path| File::open(file).is_err_and(|why| why.kind() == ErrorKind::PermissionDenied);
    if let Some(file) = files.iter().find(is_closed) {
        let fix = Some("Run the check as the server's account.".to_owned());
        let message = format!("This account may not read {}, so it was not checked.", file.display());
        report.warnings.push(Finding { fix, ..finding(message) });
    } else if let Err(why) = open() {
        report.errors.push(finding(format!("The server would not start: {why}")));
        report.refuses_agent = true;
    }
}
