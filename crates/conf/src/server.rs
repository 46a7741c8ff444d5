//! The settings of the service around the scheduler.

use std::collections::BTreeMap;
use std::path::PathBuf;

use heddle_policy::lifecycle::{ByteLimits, LifecycleSettings};
use heddle_policy::{Millis, Name};

use crate::address::{Address, Port, address, host_and_port};
use crate::ha::HaSettings;
use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};
use crate::rm_keys::RM;
use crate::security::{Daemon, DelegationSettings, SecuritySettings};
use crate::web::{HttpPolicy, WebSettings};
use crate::{HadoopStores, HistorySettings, LogAggregationSettings, NodeSettings, timeline, values};

pub const FORGET_SCHEDULER_CONF: &str = "heddle.store.forget-scheduler-conf";

#[derive(Clone, Debug)]
pub struct ServerSettings {
    pub client_address: Address,
    pub scheduler_address: Address,
    pub tracker_address: Address,
    pub admin_address: Address,
    pub web_address: Address,
    /// The HTTPS port, where HTTP is served too.
    pub second_web_address: Option<Address>,
    pub web: WebSettings,
    /// Hadoop's own web proxy, where the site runs one.
    pub web_proxy: Option<Address>,
    pub security: SecuritySettings,
    pub delegation: DelegationSettings,
    pub audit_file: Option<PathBuf>,
    pub cluster_id: Option<String>,
    pub ha: Option<HaSettings>,
    pub hadoop_stores: HadoopStores,
    pub history: Option<HistorySettings>,
    /// Whether a server without a standby keeps a store.
    pub recovers: bool,
    /// Whether start-up drops the stored changes that were made through `scheduler-conf`.
    pub forgets_scheduler_conf: bool,
    pub lifecycle: LifecycleSettings,
    pub nodes: NodeSettings,
    /// `hadoop.user.group.static.mapping.overrides`, the primary group first.
    pub static_groups: BTreeMap<Name, Vec<Name>>,
    pub container_key_rolling: Millis,
    pub node_key_rolling: Millis,
    pub am_key_rolling: Millis,
    /// The largest RPC frame, in bytes.
    pub max_frame: usize,
    /// On each RPC port.
    pub max_rpc_connections: usize,
    /// How long the launcher keeps trying to reach a node, and its longest pause between tries.
    pub node_connect_wait: Millis,
    pub node_connect_pause: Millis,
    /// Whether Heddle's own agents are offered work as it is asked for, and not only at their heartbeats.
    pub place_on_ask_for_agents: bool,
    /// Who an HTTP request that names nobody comes from.
    pub static_http_user: Name,

    pub rest_submissions: bool,
    /// Whether a list of apps holds only those that its reader may view.
    pub filter_apps_by_user: bool,
    /// Whether the web page offers to kill an app.
    pub ui_actions: bool,
    pub log_aggregation: Option<LogAggregationSettings>,
    pub timeline: Option<timeline::TimelineServer>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        const ONE_DAY: Millis = 86_400_000;
        Self {
            client_address: Address::loopback(Port::CLIENT),
            scheduler_address: Address::loopback(Port::SCHEDULER),
            tracker_address: Address::loopback(Port::TRACKER),
            admin_address: Address::loopback(Port::ADMIN),
            web_address: Address::loopback(Port::HTTP),
            second_web_address: None,
            web: WebSettings::default(),
            web_proxy: None,
            security: SecuritySettings::default(),
            delegation: DelegationSettings::default(),
            audit_file: None,
            cluster_id: None,
            ha: None,
            hadoop_stores: HadoopStores::default(),
            history: None,
            recovers: true,
            forgets_scheduler_conf: false,
            lifecycle: LifecycleSettings::default(),
            nodes: NodeSettings::default(),
            static_groups: BTreeMap::from([("dr.who".into(), Vec::new())]),
            container_key_rolling: ONE_DAY,
            node_key_rolling: ONE_DAY,
            am_key_rolling: ONE_DAY,
            max_frame: 128 << 20,
            max_rpc_connections: 100_000,
            node_connect_wait: 180_000,
            node_connect_pause: 10_000,
            place_on_ask_for_agents: true,
            static_http_user: "dr.who".into(),

            rest_submissions: true,
            filter_apps_by_user: false,
            ui_actions: true,
            log_aggregation: None,
            timeline: None,
        }
    }
}

impl ServerSettings {
    /// Whether the web port knows its callers by their accounts, so that they need no token.
    pub fn web_is_open(&self) -> bool {
        self.web.is_open(self.web_is_on_loopback()) && !self.security.takes_tickets()
    }

    /// Where applications are published, if they are.
    pub fn timeline_url(&self) -> Option<&str> {
        self.timeline.as_ref().filter(|server| server.is_published_to).map(|server| &*server.url)
    }

    pub fn web_is_on_loopback(&self) -> bool {
        self.web_address.is_on_loopback() && self.second_web_address.iter().all(Address::is_on_loopback)
    }

    pub(super) fn read(reader: &ConfReader) -> Self {
        let default = Self::default();
        let rm = |setting| format!("{RM}{setting}");
        let security = SecuritySettings::read(reader, Daemon::Server);
        let (web, ha) = (WebSettings::read(reader), HaSettings::read(reader, security.kerberos.as_ref()));
        let rolling = |tokens, default| {
            reader.seconds(&format!("{RM}{tokens}.master-key-rolling-interval-secs"), 1).unwrap_or(default)
        };
        Self {
            client_address: address(reader, Port::CLIENT),
            scheduler_address: address(reader, Port::SCHEDULER),
            tracker_address: address(reader, Port::TRACKER),
            admin_address: address(reader, Port::ADMIN),
            web_address: address(reader, Port::web(reader)),
            second_web_address: (web.policy == HttpPolicy::HttpAndHttps)
                .then(|| address(reader, Port::HTTPS)),
            log_aggregation: LogAggregationSettings::read(reader),
            timeline: timeline::read(reader, web.is_https_only()),
            web_proxy: web_proxy(reader, web.is_https_only()),
            web,
            security,
            delegation: DelegationSettings::read(reader),
            audit_file: reader.path("heddle.audit.file"),
            lifecycle: lifecycle(reader, ha.is_some()),
            ha,
            hadoop_stores: HadoopStores::read(reader),
            history: HistorySettings::read(reader),
            recovers: reader.flag(&rm("recovery.enabled"), default.recovers),
            forgets_scheduler_conf: reader.flag(FORGET_SCHEDULER_CONF, default.forgets_scheduler_conf),
            cluster_id: reader.word(&rm("cluster-id")),
            nodes: NodeSettings::read(reader),
            static_groups: reader
                .parsed("hadoop.user.group.static.mapping.overrides", static_groups)
                .unwrap_or(default.static_groups),
            container_key_rolling: rolling("container-tokens", default.container_key_rolling),
            node_key_rolling: rolling("nm-tokens", default.node_key_rolling),
            am_key_rolling: rolling("am-rm-tokens", default.am_key_rolling),
            static_http_user: reader
                .list("hadoop.http.staticuser.user")
                .first()
                .map_or(default.static_http_user, |user| user.as_str().into()),
            rest_submissions: reader
                .flag("yarn.webapp.enable-rest-app-submissions", default.rest_submissions),
            filter_apps_by_user: reader
                .flag("yarn.webapp.filter-entity-list-by-user", default.filter_apps_by_user),
            ui_actions: reader.flag(&rm("webapp.ui-actions.enabled"), default.ui_actions),
            place_on_ask_for_agents: reader
                .flag("heddle.agent.place-on-ask", default.place_on_ask_for_agents),
            max_frame: reader.at_least("ipc.maximum.data.length", 1).unwrap_or(default.max_frame),
            max_rpc_connections: reader
                .positive("ipc.server.max.connections")
                .map_or(default.max_rpc_connections, |limit| limit as usize),
            node_connect_wait: reader
                .long("yarn.client.nodemanager-connect.max-wait-ms")
                .map_or(default.node_connect_wait, |wait| wait.try_into().unwrap_or(Millis::MAX)),
            node_connect_pause: reader
                .at_least("yarn.client.nodemanager-connect.retry-interval-ms", 1)
                .unwrap_or(default.node_connect_pause),
        }
    }
}

/// ZooKeeper holds every submission in its memory, and has 1,000 MB of it by default.
const SUBMISSION_BYTES_IN_ZOOKEEPER: ByteLimits = ByteLimits { per_user: 128 << 20, total: 384 << 20 };

fn byte_limits(reader: &ConfReader, keys: &str, default: ByteLimits) -> ByteLimits {
    let bytes =
        |key| reader.at_least::<usize>(&format!("{keys}.{key}"), 1).map(|mb| mb.saturating_mul(1 << 20));
    ByteLimits {
        per_user: bytes("max-mb-per-user").unwrap_or(default.per_user),
        total: bytes("max-mb").unwrap_or(default.total),
    }
}

fn lifecycle(reader: &ConfReader, is_in_zookeeper: bool) -> LifecycleSettings {
    let default = LifecycleSettings::default();
    let submission_bytes =
        if is_in_zookeeper { SUBMISSION_BYTES_IN_ZOOKEEPER } else { default.submission_bytes };
    let rm = |setting| format!("{RM}{setting}");
    let expiry = |key: &str, default| reader.at_least(key, 1).unwrap_or(default);
    let count = |setting, default| reader.at_least(&rm(setting), 0).unwrap_or(default);
    let max_attempts = reader.at_least(&rm("am.max-attempts"), 1).unwrap_or(default.max_attempts);
    let threshold = reader.float(&rm("am-scheduling.node-blacklisting-disable-threshold")).unwrap_or(0.2);
    let label_source = |text: &str| {
        let sources = [("centralized", false), ("distributed", true)];
        values::word(&text.trim().to_lowercase(), "a source of labels that Heddle has", &sources)
    };
    LifecycleSettings {
        node_expiry: expiry("yarn.nm.liveness-monitor.expiry-interval-ms", default.node_expiry),
        am_expiry: expiry("yarn.am.liveness-monitor.expiry-interval-ms", default.am_expiry),
        container_expiry: expiry(&rm("rm.container-allocation.expiry-interval-ms"), default.container_expiry),
        max_attempts,
        global_max_attempts: reader.at_least(&rm("am.global.max-attempts"), 1).unwrap_or(max_attempts),
        am_blacklisting: reader
            .flag(&rm("am-scheduling.node-blacklisting-enabled"), false)
            .then_some(threshold),
        max_completed_apps: count("max-completed-applications", default.max_completed_apps),
        max_inactive_nodes: reader
            .at_least("heddle.nodes.max-inactive", 0)
            .unwrap_or(default.max_inactive_nodes),
        untracked_node_timeout: reader
            .at_least(&rm("node-removal-untracked.timeout-ms"), 0)
            .unwrap_or(default.untracked_node_timeout),
        untracks_without_include_list: reader.flag(&rm("enable-node-untracked-without-include-path"), false),
        max_live_history: reader
            .at_least("heddle.logs.max-ended-containers", 0)
            .unwrap_or(default.max_live_history),
        submission_bytes: byte_limits(reader, "heddle.submissions", submission_bytes),
        ask_bytes: byte_limits(reader, "heddle.asks", default.ask_bytes),
        missed_heartbeats: reader.at_least("heddle.nodes.missed-heartbeats", 2).or(default.missed_heartbeats),
        diagnostics_limit: reader
            .at_least::<usize>("yarn.app.attempt.diagnostics.limit.kc", 1)
            .map_or(default.diagnostics_limit, |thousands| thousands.saturating_mul(1024)),
        max_tags: count("application.max-tags", default.max_tags),
        max_tag_length: count("application.max-tag.length", default.max_tag_length),
        decommission_timeout: match reader.long(&rm("nodemanager-graceful-decommission-timeout-secs")) {
            Some(seconds) => Millis::try_from(seconds).ok().map(|seconds| seconds.saturating_mul(1000)),
            None => default.decommission_timeout,
        },
        nodes_label_themselves: reader.parsed("yarn.node-labels.configuration-type", label_source)
            == Some(true),
    }
}

fn web_proxy(reader: &ConfReader, tls: bool) -> Option<Address> {
    const KEY: &str = "yarn.web-proxy.address";
    let (host, port) =
        reader.word(KEY).and_then(|_| reader.parsed(KEY, |text| host_and_port(text.trim(), 9099)))?;
    Some(Address { tls, ..Address::plain(&host, port) })
}

fn static_groups(text: &str) -> Result<BTreeMap<Name, Vec<Name>>, Problem> {
    let entry = |entry: &str| match entry.split_once('=').unwrap_or((entry, "")) {
        (user, groups) if !groups.contains('=') => {
            Ok((user.trim().into(), values::list(groups).map(Name::from).collect()))
        }
        _ => Err(problem(format!("{} is not a user's groups.", quoted(entry)), "Write ann=dev,ops;bob=dev")),
    };
    text.split(';').filter(|entry| !entry.trim().is_empty()).map(entry).collect()
}
