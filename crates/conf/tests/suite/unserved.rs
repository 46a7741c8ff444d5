//! The features that files switch on, and Heddle lacks.

use heddle_conf::{Half, Unserved, load_agent};
use heddle_testing::folder::{Folder, ONE_QUEUE};

fn site(settings: &str) -> Folder {
    Folder::capacity(ONE_QUEUE).site(settings)
}

fn names(unserved: &[Unserved]) -> Vec<(&str, Half)> {
    unserved.iter().map(|it| (it.feature, it.half)).collect()
}

#[test]
fn a_feature_that_is_switched_on_is_named_with_its_half_its_key_and_a_warning() {
    for (setting, feature, half) in [
        ("yarn.nodemanager.elastic-memory-control.enabled= True ", "Elastic memory", Half::Nodes),
        ("yarn.nodemanager.runtime.linux.allowed-runtimes=default, runc", "runC", Half::Nodes),
        ("fs.default.name=oss://bucket", "Other file systems", Half::Nodes),
        ("yarn.federation.enabled=true", "Federation", Half::Both),
        ("yarn.nodemanager.runtime.linux.type=docker", "Other container runtimes", Half::Nodes),
        ("net.topology.node.switch.mapping.impl=com.example.Racks", "Rack mappings in Java", Half::Server),
        ("yarn.scheduler.configuration.store.class=zk", "Hadoop's store of queue changes", Half::Server),
    ] {
        let loaded = site(setting).accepted();
        assert_eq!(names(&loaded.unserved), [(feature, half)], "{setting}");
        let warned = loaded.warnings.iter().filter_map(|it| it.key.clone()).collect();
        assert_eq!(loaded.unserved[0].keys, warned);
    }
}

#[test]
fn a_feature_that_is_off_or_only_tuned_draws_no_warning() {
    let idle = "yarn.log-aggregation-enable=false; yarn.nodemanager.remote-app-log-dir=/logs; \
        yarn.timeline-service.address=a:1; fs.defaultFS=hdfs://nn; yarn.resourcemanager.client.thread-count=9; \
        hadoop.security.group.mapping=org.apache.hadoop.security.ShellBasedUnixGroupsMapping";
    assert_eq!(site(idle).clean().unserved, []);
}

#[test]
fn what_real_sites_switch_on_is_served() {
    let all = "yarn.log-aggregation-enable=true; fs.defaultFS=gs://bucket; yarn.timeline-service.enabled=true; \
        yarn.system-metrics-publisher.enabled=true; yarn.resource-types=yarn.io/gpu; \
        yarn.nodemanager.resource-plugins=yarn.io/gpu; yarn.nodemanager.aux-services=spark_shuffle; \
        yarn.nodemanager.aux-services.spark_shuffle.class=A; yarn.nodemanager.runtime.linux.allowed-runtimes=default,docker; \
        yarn.nodemanager.container-executor.class=a.LinuxContainerExecutor";
    assert_eq!(
        site(all).with("container-executor.cfg", "[docker]\nmodule.enabled=true").accepted().unserved,
        []
    );
}

#[test]
fn advice_fits_the_value() {
    site("hadoop.security.group.mapping=a.OwnGroupsMapping").warning("Keep the key, which HDFS needs");
    site("yarn.nodemanager.aux-services=tez_shuffle")
        .warning("Set yarn.nodemanager.aux-services.tez_shuffle.class");
}

#[test]
fn a_slip_in_a_node_key_is_caught() {
    site("yarn.nodemanager.resource.memory_mb=1").warning("Write yarn.nodemanager.resource.memory-mb.");
    site("yarn.nodemanager.recovery.enable=true").warning("Write yarn.nodemanager.recovery.enabled.");
    site("yarn.log-aggregation.enable=true").warning("Write yarn.log-aggregation-enable.");
    site("yarn.nodemanager.labels=CORE").warning("knows no such key");
}

#[test]
fn a_dropped_protection_is_an_error_and_what_else_is_missing_is_still_listed() {
    let report =
        site("hadoop.security.impersonation.provider.class=a.Mine; yarn.nodemanager.elastic-memory-control.enabled=true")
            .refused();
    assert_eq!(
        names(&report.unserved),
        [("Authorization plug-ins", Half::Both), ("Elastic memory", Half::Nodes)]
    );
    assert!(report.refuses_agent);

    site("hadoop.security.impersonation.provider.class=a.DefaultImpersonationProvider").clean();
}

#[test]
fn the_executors_file_says_who_may_run_containers_however_it_was_saved() {
    let as_submitters = "yarn.nodemanager.container-executor.class=LinuxContainerExecutor; \
        yarn.nodemanager.linux-container-executor.nonsecure-mode.limit-users=false";
    let load = |file: &str| load_agent(&site(as_submitters).with("container-executor.cfg", file).source());

    let users = load("\u{FEFF}banned.users=eve, mal\r\nmin.user.id = 2000 # staff\r\n").unwrap().0.users;
    assert_eq!((users.banned, users.min_uid), (vec!["eve".into(), "mal".into()], 2000));
    site(as_submitters).with("container-executor.cfg", "baned.users=eve").warning("Write banned.users.");
    assert_eq!(load("banned.users=eve\nmin.user.id=many").err().unwrap().errors[0].line, Some(2));
}

#[test]
fn acls_that_make_everybody_an_administrator_draw_a_warning_and_the_server_is_always_one() {
    site("yarn.acl.enable=true").warning("everybody is an administrator");
    let admins = site("yarn.acl.enable=true; yarn.admin.acl=ann").clean().scheduler.admin_acl.users.clone();
    assert_eq!(admins, ["ann", heddle_conf::login::name().unwrap()].map(Into::into).into());
}

#[test]
fn json_rules_load_as_they_do_in_hadoop() {
    let with_rules = |rules: &str| {
        let settings = "C.mapping-rule-format=json; C.mapping-rule-json-file=rules.json";
        Folder::capacity(&format!("{ONE_QUEUE}; {settings}")).with("rules.json", rules)
    };
    let rules = |folder: Folder| folder.accepted().scheduler.as_capacity().unwrap().mapping_rules.clone();
    let plain = r#"{"rules": [{"type": "user", "matches": "7", "policy": "user", "create": false}]}"#;
    let loose =
        r#"{"version": 1, "rules": [{"type": "user", "matches": 7, "policy": "user", "create": "false"}]} x"#;
    assert_eq!(rules(with_rules(loose)), rules(with_rules(plain)));
    assert_eq!(rules(with_rules("{}")), []);
    with_rules(&plain.replace("create", "craete")).warning("Write create.");
}

#[test]
fn a_key_that_hadoop_has_is_never_said_not_to_exist() {
    let services = "yarn.nodemanager.aux-services";
    let two_sparks = site(&format!(
        "{services}=spark2_shuffle; {services}.spark2_shuffle.class=A; {services}.spark_shuffle.class=A"
    ));
    two_sparks.clean();
    site("yarn.resource-types.memory-mb.increment-allocation=512").warning("as the scheduler is capacity");
    site("yarn.resourcemanager.ha.rm-ids=rm1; yarn.resourcemanager.webapp.https.address.rm1=a:1").clean();
}
