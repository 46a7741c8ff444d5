//! The service's own settings, resource types, host lists, and protections that Heddle lacks.

use heddle_conf::RackMapping;
use heddle_policy::Resources;
use heddle_policy::acl::Identity;
use heddle_policy::config::SchedulerKind;
use heddle_testing::folder::{Folder, ONE_QUEUE, xml};

fn site(settings: &str) -> Folder {
    Folder::capacity(ONE_QUEUE).site(settings)
}

#[test]
fn a_protection_that_heddle_lacks_is_an_error() {
    for setting in [
        "hadoop.security.saslproperties.resolver.class=org.apache.hadoop.security.WhitelistBasedResolver",
        "hadoop.http.authentication.type=org.example.LdapHandler",
        "hadoop.http.filter.initializers=org.example.SsoFilterInitializer",
        "yarn.authorization-provider=org.apache.ranger.authorization.yarn.authorizer.RangerYarnAuthorizer",
    ] {
        Folder::capacity(ONE_QUEUE)
            .with("core-site.xml", xml(setting))
            .error("which Heddle does not provide");
    }
    site("yarn.http.policy=HTTPS_ONLY").error("HTTPS needs a certificate");
    site("hadoop.security.authentication=SIMPLE; hadoop.rpc.protection=authentication; yarn.http.policy=HTTP_ONLY").clean();
}

#[test]
fn addresses_follow_the_hostname_unless_they_are_set() {
    let server = site(
        "yarn.resourcemanager.hostname=rm.example; yarn.resourcemanager.bind-host=0.0.0.0; \
         yarn.resourcemanager.webapp.address=${yarn.resourcemanager.hostname}:80; \
         yarn.resourcemanager.admin.address=[::1]",
    )
    .clean()
    .server;
    let addresses =
        [&server.client_address, &server.web_address, &server.admin_address].map(ToString::to_string);
    assert_eq!(addresses, ["rm.example:8032", "rm.example:80", "[::1]:8033"]);
    assert_eq!(server.web_address.listen_on(), ("0.0.0.0", 80));
    site("yarn.resourcemanager.address=rm:99999").error("not an address");
}

#[test]
fn a_file_for_two_resource_managers_gives_this_one_its_own_addresses() {
    let server = site(&format!("{TWO_SERVERS}; yarn.resourcemanager.ha.id=rm2")).clean().server;
    assert_eq!(server.tracker_address.to_string(), "two:8031");
    let ha = server.ha.unwrap();
    assert_eq!(
        (ha.peers[0].web.url(), &*ha.zookeeper.address),
        ("http://one:8088".into(), "zk1:2181,zk2:2181")
    );
}

const TWO_SERVERS: &str = "yarn.resourcemanager.ha.enabled=true; yarn.resourcemanager.ha.rm-ids= rm1 , rm2 ; \
    yarn.resourcemanager.hostname.rm1=one; yarn.resourcemanager.hostname.rm2=two; \
    yarn.resourcemanager.cluster-id=main; hadoop.zk.address=zk1:2181, zk2:2181";

#[test]
fn failover_settings_that_cannot_work_are_refused_and_no_secret_is_quoted() {
    let with = |setting: &str| site(&format!("{TWO_SERVERS}; {setting}"));
    with("yarn.resourcemanager.ha.id=rm3").error("is not in yarn.resourcemanager.ha.rm-ids");
    with("yarn.resourcemanager.ha.rm-ids=rm1").error("at least two servers");
    with("yarn.resourcemanager.ha.rm-ids=rm1,rm3").error("has no address");
    with("hadoop.zk.address= ").error("needs ZooKeeper");
    with("hadoop.zk.kerberos.principal=rm/one@R").error("needs both");
    with("yarn.resourcemanager.ha.curator-leader-elector.enabled=TRUE").error("both could lead at once");
    assert!(!with("hadoop.zk.auth=hunter2").error("scheme:secret").to_string().contains("hunter2"));

    let locked =
        with("yarn.resourcemanager.zk-acl=digest:rm:aGFzaA==:rwcda; yarn.resourcemanager.zk-auth=@auth");
    let zookeeper = locked.with("auth", "\u{feff}digest:rm:hunter2\r\n").clean().server.ha.unwrap().zookeeper;
    assert_eq!(zookeeper.auth, [("digest".to_owned(), "rm:hunter2".to_owned())]);
    assert_eq!(zookeeper.acl, [["digest", "rm:aGFzaA==", "rwcda"].map(String::from)]);
}

#[test]
fn a_server_takes_its_own_acl_for_the_stores_root_before_the_common_one() {
    let key = "yarn.resourcemanager.zk-state-store.root-node.acl";
    let acls = format!("{key}=ip:10.0.0.9:rwcda; {key}.rm2=ip:10.0.0.2:rwcda");
    for (id, address) in [("rm1", "10.0.0.9"), ("rm2", "10.0.0.2")] {
        let read = site(&format!("{TWO_SERVERS}; {acls}; yarn.resourcemanager.ha.id={id}")).clean();
        let expected = vec![["ip", address, "rwcda"].map(String::from)];
        assert_eq!(read.server.ha.unwrap().zookeeper.root_acl, Some(expected));
    }
}

#[test]
fn a_wrong_price_or_address_of_the_history_is_named_and_no_password_is_quoted() {
    for price in ["$0.05", "-1", "NaN", "0,05"] {
        site(&format!("heddle.history.price.gib-hour={price}")).error("is not a price");
    }
    assert!(
        !site("heddle.history.url=mysql://rm:hunter2@db/h")
            .error("not a URL of PostgreSQL")
            .to_string()
            .contains("hunter2")
    );
    assert_eq!(
        site("heddle.history.price.vcore-hour= 0.02 ").clean().server.history.unwrap().vcore_hour_price,
        Some(0.02)
    );
}

#[test]
fn declared_resources_have_units_and_sizes_of_their_own() {
    let types = "yarn.resource-types=yarn.io/gpu, disk; yarn.resource-types.disk.units=Mi; \
        yarn.resource-types.yarn.io/gpu.maximum-allocation=4; yarn.resource-types.memory-mb.maximum-allocation=4096; \
        yarn.resource-types.disk.increment-allocation=1Gi";
    let config = Folder::fair("", "").with("resource-types.xml", xml(types)).clean().scheduler;
    assert_eq!(config.max_allocation, Resources::new(4096, 4).with(2, 4).with(3, i64::MAX));
    assert_eq!(config.increment, Resources::new(1024, 1).with(3, 1024));
    site("yarn.resource-types=vcores").error("declared already");
    site("yarn.resource-types=a,b,c,d,e,f,g").error("Declare at most 6");
}

#[test]
fn each_scheduler_has_its_own_smallest_minimum() {
    site("yarn.scheduler.minimum-allocation-vcores=0").error("too small for capacity");
    site("yarn.scheduler.minimum-allocation-mb=9000").error("above the maximum, 8192");
    Folder::fair("yarn.scheduler.minimum-allocation-mb=0", "").clean();
    Folder::fair("yarn.scheduler.increment-allocation-mb=0", "").error("increment");
}

#[test]
fn fifo_takes_only_its_acls_from_the_capacity_file() {
    let loaded = Folder::capacity("C.root.default.acl_submit_applications=ann; C.root.default.capacity=nonsense")
        .site("yarn.resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler")
        .clean();
    let SchedulerKind::Fifo(fifo) = &loaded.scheduler.kind else { panic!("not FIFO") };
    let [ann, bob] = ["ann", "bob"].map(|user| Identity::new(user, &[]));
    assert!(fifo.submit_acl.allows(&ann) && !fifo.submit_acl.allows(&bob) && !fifo.admin_acl.allows(&bob));
}

#[test]
fn other_daemons_keys_pass_in_silence_and_misspelt_ones_do_not() {
    site("yarn.nodemanager.resource.memory-mb=8192; yarn.log-aggregation.retain-seconds=60").clean();
    site("yarn.resourcemanager.hostnme=rm").warning("Write yarn.resourcemanager.hostname.");
    site("yarn.resourcemanager.work-preserving-recovery.enabled=false")
        .warning("always keeps running containers");
}

#[test]
fn host_lists_are_words_or_xml() {
    let folder = site(
        "yarn.resourcemanager.nodes.include-path=in; yarn.resourcemanager.nodes.exclude-path=out.xml",
    )
    .with("in", "\u{feff}a b # c\r\n#d\r\n\te")
    .with(
        "out.xml",
        "<hosts><host><name>a, b</name><timeout>5</timeout></host><host><name>e</name></host></hosts>",
    );
    let lists = folder.clean().server.nodes.hosts;
    assert_eq!(lists.include, ["a", "b", "e"].map(Into::into).into());
    assert_eq!(
        lists.exclude,
        [("a".into(), Some(5000)), ("b".into(), Some(5000)), ("e".into(), None)].into()
    );
    let missing = site("yarn.resourcemanager.nodes.exclude-path=missing");
    missing.warning("does not exist");
    assert_eq!(missing.accepted().server.nodes.missing_lists.len(), 1);
}

#[test]
fn a_rack_table_has_a_host_and_a_rack_on_each_line() {
    let settings = "net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping; net.topology.table.file.name=t";
    let folder = site(settings).with("t", "# racks\na /r1\r\nb\t/r2\n");
    let table = [("a".into(), "/r1".into()), ("b".into(), "/r2".into())];
    assert_eq!(folder.clean().server.nodes.racks, RackMapping::Table(table.into()));
    assert_eq!(site(settings).with("t", "a /r1\nb\n").warning("not a host and its rack").line, Some(2));
}
