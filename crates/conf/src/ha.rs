//! Hadoop's settings for several ResourceManagers, and for the ZooKeeper that they share.

use std::fmt;
use std::time::Duration;

use heddle_kerberos::Principal;

use crate::address::{Address, Port, address_of};
use crate::hadoop_stores::{StateStore, queue_store_path};
use crate::key_stores::{Authorities, KeyStore};
use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};
use crate::rm_keys::{HA_ID, RM, is_ha_enabled};
use crate::security::{DaemonKeys, KerberosSettings, service_principal_at};
use crate::values;

const IDS: &str = "yarn.resourcemanager.ha.rm-ids";
const CLUSTER_ID: &str = "yarn.resourcemanager.cluster-id";
const CURATOR: &str = "yarn.resourcemanager.ha.curator-leader-elector.enabled";
const PRINCIPAL: &str = "hadoop.zk.kerberos.principal";
const SMALLEST_ZNODE: i64 = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct HaSettings {
    pub cluster_id: String,
    /// `None` unless the operator has said which server this is.
    pub own_id: Option<String>,
    /// Every server, this one too.
    pub peers: Vec<HaPeer>,
    pub is_automatic: bool,
    /// Whether a Java ResourceManager with these files would recover running applications from the same store.
    pub shares_store: bool,
    pub zookeeper: ZooKeeperSettings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaPeer {
    pub id: String,
    pub client: Address,
    pub scheduler: Address,
    pub tracker: Address,
    pub admin: Address,
    pub web: Address,
}

#[derive(Clone, PartialEq)]
pub struct ZooKeeperSettings {
    pub address: String,
    pub session_timeout: Duration,
    /// Each as scheme, id and the letters of its rights.
    pub acl: Vec<[String; 3]>,
    /// For the store, which holds secrets.
    pub store_acl: Vec<[String; 3]>,
    /// Each as scheme and secret.
    pub auth: Vec<(String, String)>,
    pub election_path: String,
    pub state_path: String,
    /// The ACL of the root of Hadoop's store while this server leads, if the operator has chosen it.
    pub root_acl: Option<Vec<[String; 3]>>,
    /// How many digits of an application's name, and of a token's, make a znode of their own.
    pub app_split: usize,
    pub token_split: usize,
    /// Where Hadoop keeps Capacity's settings, if it does so in ZooKeeper.
    pub queue_store_path: Option<String>,
    pub max_request: usize,
    pub sasl: Option<ZooKeeperSasl>,
    pub tls: Option<ZooKeeperTls>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ZooKeeperSasl {
    pub own: DaemonKeys,
    pub server: Principal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ZooKeeperTls {
    /// ZooKeeper asks its clients for a certificate by default.
    pub key_store: Option<KeyStore>,
    pub authorities: Authorities,
}

impl ZooKeeperSasl {
    /// Java takes its login from a JAAS file, which Heddle does not read. An ACL that needs one stands for that.
    fn read(reader: &ConfReader, kerberos: Option<&KerberosSettings>, is_in_acl: bool) -> Option<Self> {
        const KEYTAB: &str = "hadoop.zk.kerberos.keytab";
        let server = service_principal_at(reader, "hadoop.zk.server.principal");
        let named = reader.word(PRINCIPAL).and_then(|_| {
            reader.parsed(PRINCIPAL, |text| {
                text.trim().parse().map_err(|why| problem(format!("{why}."), "Name one."))
            })
        });
        let own = match (named, reader.path(KEYTAB)) {
            (Some(principal), Some(keytab)) => DaemonKeys { principal, keytab, key: KEYTAB.to_owned() },
            (None, None) => kerberos.filter(|_| is_in_acl || server.is_some())?.own.clone(),
            _ => {
                let message = format!("A login to ZooKeeper needs both {PRINCIPAL} and {KEYTAB}.");
                reader.error(
                    reader.first_set(&[PRINCIPAL, KEYTAB]),
                    problem(message, "Set the other, or neither."),
                );
                return None;
            }
        };
        Some(Self { own, server: server.unwrap_or_else(|| Principal::of_service("zookeeper")) })
    }
}

impl ZooKeeperTls {
    fn read(reader: &ConfReader) -> Option<Self> {
        let is_on = reader.flag("hadoop.zk.ssl.enabled", false)
            | reader.flag(&format!("{RM}zk-client-ssl.enabled"), false);
        let [key_store, trust_store] =
            ["keystore", "truststore"].map(|it| KeyStore::read(reader, &format!("hadoop.zk.ssl.{it}")));
        is_on.then(|| Self {
            key_store,
            authorities: trust_store.map(Authorities::TrustStore).unwrap_or_default(),
        })
    }
}

impl fmt::Debug for ZooKeeperSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ZooKeeper at {}", self.address)
    }
}

/// Empty unless failover is on.
pub(super) fn peers(reader: &ConfReader) -> Vec<HaPeer> {
    let ids = if is_ha_enabled(reader) { reader.list(IDS) } else { Vec::new() };
    let peer = |id: String| {
        let address = |port| address_of(reader, port, Some(&id));
        HaPeer {
            client: address(Port::CLIENT),
            scheduler: address(Port::SCHEDULER),
            tracker: address(Port::TRACKER),
            admin: address(Port::ADMIN),
            web: address(Port::web(reader)),
            id,
        }
    };
    ids.into_iter().map(peer).collect()
}

impl HaSettings {
    pub(super) fn read(reader: &ConfReader, kerberos: Option<&KerberosSettings>) -> Option<Self> {
        if !is_ha_enabled(reader) {
            return None;
        }
        let (peers, own_id) = (peers(reader), reader.word(HA_ID));
        if peers.len() < 2 {
            reader.error(
                IDS,
                problem("Failover needs at least two servers.", "List their ids, as in rm1,rm2."),
            );
        } else if let Some(id) = own_id.as_ref().filter(|id| peers.iter().all(|peer| peer.id != **id)) {
            reader.error(
                HA_ID,
                problem(format!("{} is not in {IDS}.", quoted(id)), "Use one of the ids there."),
            );
        }
        for HaPeer { id, .. } in &peers {
            let hostname = format!("{RM}hostname.{id}");
            if !reader.is_set(&hostname) && !reader.is_set(&format!("{RM}address.{id}")) {
                reader.error(
                    &hostname,
                    problem(format!("The server {} has no address.", quoted(id)), "Name its host."),
                );
            }
        }
        let cluster_id = reader.word(CLUSTER_ID).filter(|id| !id.contains('/')).unwrap_or_else(|| {
            reader.error(
                CLUSTER_ID,
                problem("Failover needs the cluster's name.", "Give one without a slash."),
            );
            String::new()
        });
        if reader.flag(CURATOR, false) {
            let message =
                "Hadoop's Curator elector takes another lock than Heddle does, so both could lead at once.";
            reader.error(
                CURATOR,
                problem(message, "Set it to false, and restart any Java ResourceManagers together."),
            );
            crate::hadoop_keys::record(reader, "The Curator elector", CURATOR);
        }
        let is_automatic = reader.flag(&format!("{RM}ha.automatic-failover.enabled"), true);
        Some(Self {
            cluster_id,
            own_id,
            peers,
            is_automatic,
            shares_store: StateStore::read(reader) == StateStore::ZooKeeper,
            zookeeper: ZooKeeperSettings::read(reader, kerberos),
        })
    }
}

impl ZooKeeperSettings {
    fn read(reader: &ConfReader, kerberos: Option<&KerberosSettings>) -> Self {
        let key = |setting: &str| {
            let spellings = [format!("{RM}zk-{setting}"), format!("hadoop.zk.{setting}")];
            spellings.iter().for_each(|key| reader.mark_used(key));
            spellings.iter().find(|key| reader.is_set(key)).unwrap_or(&spellings[1]).clone()
        };
        let path = |setting: &str, default: &str| {
            let absolute = |text: &str| match text.trim() {
                path if path.starts_with('/') => Ok(path.trim_end_matches('/').to_owned()),
                path => {
                    Err(problem(format!("{} is not a znode's path.", quoted(path)), "Start it with a slash."))
                }
            };
            reader.parsed(&format!("{RM}{setting}"), absolute).unwrap_or_else(|| default.to_owned())
        };
        let address = reader.list(&key("address")).join(",");
        if address.is_empty() {
            reader.error(
                &key("address"),
                problem("Failover needs ZooKeeper.", "List its servers, as in zk1:2181,zk2:2181."),
            );
        }
        let acl_at = |key: &str| {
            reader
                .parsed(key, |text| acl(&resolve_file_reference(reader, text)?))
                .filter(|acl| !acl.is_empty())
        };
        let (acl, root_key) = (acl_at(&key("acl")), format!("{RM}zk-state-store.root-node.acl"));
        let own_id = reader.word(HA_ID);
        let mut root_acl = acl_at(&root_key);
        for id in reader.list(IDS) {
            root_acl = acl_at(&format!("{root_key}.{id}")).filter(|_| own_id == Some(id)).or(root_acl);
        }
        // Hadoop takes any other figure for 0.
        let split =
            |name| reader.int(&format!("{RM}zk-{name}-node.split-index")).filter(|it| (0..=4).contains(it));
        let auth = reader
            .parsed(&key("auth"), |text| auth(&resolve_file_reference(reader, text)?))
            .unwrap_or_default();
        let all_rights = |scheme, id| vec![[scheme, id, "rwcda"].map(String::from)];
        let has_login = auth.iter().any(|(scheme, _)| scheme == "digest");
        let store_default = if has_login { all_rights("auth", "") } else { all_rights("world", "anyone") };
        Self {
            address,
            sasl: ZooKeeperSasl::read(
                reader,
                kerberos,
                acl.iter().flatten().any(|[scheme, ..]| scheme == "sasl"),
            ),
            tls: ZooKeeperTls::read(reader),
            session_timeout: Duration::from_millis(reader.at_least(&key("timeout-ms"), 1).unwrap_or(10_000)),
            store_acl: acl.clone().unwrap_or(store_default),
            acl: acl.unwrap_or_else(|| all_rights("world", "anyone")),
            auth,
            root_acl,
            app_split: split("appid").unwrap_or(0) as usize,
            token_split: split("delegation-token").unwrap_or(0) as usize,
            queue_store_path: queue_store_path(reader),
            election_path: path("ha.automatic-failover.zk-base-path", "/yarn-leader-election"),
            state_path: path("zk-state-store.parent-path", "/rmstore"),
            max_request: reader
                .at_least(&format!("{RM}zk-max-znode-size.bytes"), SMALLEST_ZNODE)
                .unwrap_or(1 << 20),
        }
    }

    pub fn is_readable_by_anyone(&self) -> bool {
        self.store_acl.iter().any(|[scheme, _, rights]| scheme == "world" && rights.contains('r'))
    }
}

/// A value of `@FILE` stands for that file's text.
fn resolve_file_reference(reader: &ConfReader, text: &str) -> Result<String, Problem> {
    let Some(name) = text.trim().strip_prefix('@') else { return Ok(text.to_owned()) };
    let file = reader.file_access.read(&reader.folder.join(name.trim())).map_err(|finding| {
        problem(format!("{}: {}", quoted(name), finding.message), "Name a file of this account's.")
    })?;
    Ok(file.text.clone())
}

/// Neither of these quotes its input, which holds secrets.
fn acl(text: &str) -> Result<Vec<[String; 3]>, Problem> {
    let entry = |entry: &str| {
        let (scheme, rest) = entry.split_once(':')?;
        let (id, rights) = rest
            .rsplit_once(':')
            .filter(|(_, rights)| rights.chars().all(|right| "rwcda".contains(right)))?;
        Some([scheme, id, rights].map(String::from))
    };
    let entries: Option<_> = values::list(text).map(entry).collect();
    entries.ok_or_else(|| problem("An entry is not scheme:id:rights.", "Write it as in world:anyone:rwcda."))
}

fn auth(text: &str) -> Result<Vec<(String, String)>, Problem> {
    let entry =
        |entry: &str| entry.split_once(':').map(|(scheme, secret)| (scheme.to_owned(), secret.to_owned()));
    let entries: Option<_> = values::list(text).map(entry).collect();
    entries.ok_or_else(|| problem("An entry is not scheme:secret.", "Write it as in digest:user:password."))
}
