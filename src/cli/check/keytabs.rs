//! The usual mistakes in keytabs and principals. It asks no KDC.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;

use heddle_conf::security::{DaemonKeys, SecuritySettings};
use heddle_conf::{Finding, Report, ServerSettings};
use heddle_kerberos::keytab::{self, KeytabError};
use heddle_kerberos::{Principal, hosts};

use super::start_up::not_checked;

const RULES: &str = "hadoop.security.auth_to_local";
const WORLD_READS: u32 = 0o004;

fn finding(key: &str, message: String, fix: &str) -> Finding {
    Finding { key: Some(key.to_owned()), message, fix: Some(fix.to_owned()), ..Finding::default() }
}

/// A fault that would stop only an agent need not stop the server.
pub(super) fn check(server: &ServerSettings, agent: &SecuritySettings, report: &mut Report) {
    let peers = server.ha.iter().flat_map(|ha| &ha.peers).map(|peer| &*peer.client.host);
    let own: Vec<_> =
        [&*server.client_address.host, &server.web_address.host].into_iter().chain(peers).collect();
    let zookeeper = server.ha.iter().filter_map(|ha| ha.zookeeper.sasl.as_ref()).map(|sasl| sasl.own.clone());
    let faults = faults(&server.security, zookeeper.collect(), &own, report);
    let of_agent: Vec<_> = self::faults(agent, Vec::new(), &own, report);
    report.refuses_agent |= !of_agent.is_empty();
    let warning = |fault: Finding| Finding {
        message: format!("An agent would not start here. {}", fault.message),
        ..fault
    };
    report.warnings.extend(of_agent.into_iter().filter(|fault| !faults.contains(fault)).map(warning));
    report.errors.extend(faults);
}

fn faults(
    settings: &SecuritySettings,
    mut all: Vec<DaemonKeys>,
    reached_at: &[&str],
    report: &mut Report,
) -> Vec<Finding> {
    all.extend(settings.kerberos.iter().map(|kerberos| kerberos.own.clone()));
    all.extend(settings.http.spnego.clone().map(|spnego| {
        let any_held = || keytab::read(&spnego.keytab).ok()?.into_iter().find(|held| held.name == "HTTP");
        let principal =
            spnego.principal.clone().or_else(any_held).unwrap_or_else(|| Principal::of_service("HTTP"));
        DaemonKeys { principal, keytab: spnego.keytab, key: spnego.key }
    }));
    all.dedup();
    if all.is_empty() {
        return Vec::new();
    }
    let (names, mut faults) = (hosts::own_names(reached_at), Vec::new());
    let mut warn = |warning| report.warnings.extend((!report.warnings.contains(&warning)).then_some(warning));
    for DaemonKeys { principal, keytab: file, key } in &all {
        match File::open(file).map_err(|cause| cause.kind()) {
            Err(ErrorKind::NotFound) => warn(not_checked(key, file, "is not on this machine")),
            Err(ErrorKind::PermissionDenied) => warn(not_checked(key, file, "is closed to this account")),
            _ => faults.extend(
                keytab::find(file, principal, &names)
                    .err()
                    .map(|why| finding(key, format!("It cannot be used: {why}."), advice(&why))),
            ),
        }
        if fs::metadata(file)
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & WORLD_READS != 0)
        {
            warn(finding(
                key,
                format!("Every account can read {}, and so be this daemon.", file.display()),
                "Run chmod o-r on it.",
            ));
        }
    }
    // Without Kerberos's library no realm is the default one, and the daemon says that first.
    for principal in
        settings.kerberos.iter().map(|it| it.own.principal.on(names.first().map_or("host", |name| name)))
    {
        if let Err(why) = settings.auth_to_local.short_name(&principal.to_string()) {
            let fault = finding(
                RULES,
                format!("The daemon's own principal has no short name: {why}."),
                "Add a rule for it, or make its realm the default_realm of krb5.conf.",
            );
            if all.iter().all(|keys| keys.keytab.exists()) { faults.push(fault) } else { warn(fault) }
        }
    }
    faults
}

fn advice(error: &KeytabError) -> &'static str {
    match error {
        KeytabError::OtherHost { .. } => {
            "Give this host its own keytab, or write the host's name in place of _HOST."
        }
        _ => "Compare the principal with what klist -k shows.",
    }
}
