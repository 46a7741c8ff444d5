//! `hadoop-policy.xml`: who may use each protocol, and from where.

use heddle_policy::acl::Acl;

use crate::acls;
use crate::reader::ConfReader;

#[derive(Clone, Debug)]
pub struct ServiceAcl {
    /// The start of its keys.
    pub name: String,
    pub allowed: Acl,
    pub blocked: Acl,
    pub hosts: Vec<String>,
    pub blocked_hosts: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct ServiceAcls {
    pub client: ServiceAcl,
    pub master: ServiceAcl,
    pub tracker: ServiceAcl,
    pub admin: ServiceAcl,
    pub failover: ServiceAcl,
    pub containers: ServiceAcl,
}

impl ServiceAcl {
    fn read(reader: &ConfReader, protocol: &str) -> Self {
        let name = format!("security.{protocol}.protocol");
        let key = |ending| {
            let keys =
                [format!("security.service.authorization.default.{ending}"), format!("{name}.{ending}")];
            keys.into_iter().rfind(|key| reader.text(key).is_some())
        };
        let acl = |ending| acls::read(reader, &key(ending)?);
        let hosts = |ending| key(ending).map(|key| reader.list(&key));
        Self {
            allowed: acl("acl").unwrap_or_else(Acl::everybody),
            blocked: acl("acl.blocked").unwrap_or_default(),
            hosts: hosts("hosts").unwrap_or_else(|| vec!["*".to_owned()]),
            blocked_hosts: hosts("hosts.blocked").unwrap_or_default(),
            name,
        }
    }
}

impl ServiceAcls {
    pub(crate) fn are_on(reader: &ConfReader) -> bool {
        reader.flag("hadoop.security.authorization", false)
    }

    pub(super) fn read(reader: &ConfReader) -> Option<Self> {
        let acl = |protocol| ServiceAcl::read(reader, protocol);
        Self::are_on(reader).then(|| Self {
            client: acl("applicationclient"),
            master: acl("applicationmaster"),
            tracker: acl("resourcetracker"),
            admin: acl("resourcemanager-administration"),
            failover: acl("ha.service"),
            containers: acl("containermanagement"),
        })
    }
}
