//! How a user logs in to the NameNodes of a Kerberized HDFS.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use heddle_kerberos::ExpectedServer;
use heddle_wire::client::{KerberosLogin, Login};
use heddle_wire::delegation::HDFS;
use heddle_wire::messages::Token;
use heddle_wire::sasl::{Protection, Protections};

use super::name_service::NameService;
use crate::{Site, User};

const PRINCIPAL: &str = "dfs.namenode.kerberos.principal";

fn protections(site: &Site) -> Protections {
    let Some(listed) = site.get("hadoop.rpc.protection") else { return Protections::default() };
    let is_listed =
        |level: &Protection| listed.split(',').any(|name| name.trim().eq_ignore_ascii_case(level.name()));
    Protection::ALL.into_iter().filter(is_listed).collect()
}

/// It may wait for the resolver.
pub(super) fn login(site: &Site, service: &NameService, user: &User) -> io::Result<Login> {
    let protections = protections(site);
    match user {
        User::Named { name, tokens } => {
            let names = service.token_services();
            let token =
                tokens.iter().find(|token: &&Token| token.kind == HDFS && names.contains(&token.service));
            let why = || {
                format!("{name} has no HDFS token for {}, which Kerberos makes necessary", service.authority)
            };
            let token = token.ok_or_else(|| io::Error::new(ErrorKind::PermissionDenied, why()))?;
            Ok(Login::Token(token.clone(), protections))
        }
        User::Ticket { initiator, acting_for } => {
            let server = ExpectedServer {
                key: PRINCIPAL,
                principal: site.get(PRINCIPAL).and_then(|text| text.parse().ok()),
                pattern: Some(site.get(&format!("{PRINCIPAL}.pattern")).unwrap_or("*").to_owned()),
                must_be_at_address: !service.is_of(site),
            };
            let login = Arc::new(KerberosLogin { initiator: initiator.clone(), server, protections });
            Ok(Login::Kerberos { login, acting_for: acting_for.clone() })
        }
    }
}
