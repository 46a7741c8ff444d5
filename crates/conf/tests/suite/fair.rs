//! Fair's site keys and allocation file.

use heddle_policy::Resources;
use heddle_policy::config::FairPolicy;
use heddle_testing::folder::{Folder, pool, xml};

fn one_queue(inside: &str) -> Folder {
    Folder::fair("", &format!(r#"<queue name="a">{inside}</queue>"#))
}

#[test]
fn resources_have_three_spellings() {
    for (text, mb, vcores) in [
        ("1024 mb, 2 vcores", 1024, 2),
        ("2VCORES 1024.9MB", 1024, 2),
        ("vcores=2, memory-mb=2048", 2048, 2),
        ("memory-mb=2048", 2048, i64::MAX),
        ("12.5%", 1280, 5),
        ("25% cpu, 50.0% memory", 5120, 10),
        ("vcores=50%", 10240, 20),
    ] {
        let loaded = one_queue(&format!("<maxResources>{text}</maxResources>")).clean();
        let most = pool(&loaded, "root.a").max_share(Resources::new(10240, 40));
        assert_eq!((most.mb(), most.vcores()), (mb, vcores), "{text}");
    }
    for text in [
        "1 gb, 2 vcores",
        "1024 mb",
        "20000",
        "-1 mb, 1 vcores",
        "memory-mb=1g",
        "vcores=2, memory-mb=5%",
        "x=1",
    ] {
        one_queue(&format!("<maxResources>{text}</maxResources>")).error("maxResources");
    }
}

#[test]
fn children_take_the_files_defaults_and_inherit_preemption() {
    let loaded = Folder::fair(
        "F.am.preemption.root.a.x=false",
        r#"<queue name=" a "><allowPreemptionFrom>false</allowPreemptionFrom><weight>3</weight>
             <minSharePreemptionTimeout>5</minSharePreemptionTimeout>
             <pool name="x"><allowPreemptionFrom>true</allowPreemptionFrom></pool></queue>
           <fairSharePreemptionTimeout>9</fairSharePreemptionTimeout><queueMaxAppsDefault>4</queueMaxAppsDefault>
           <user name="ann"><maxRunningApps>2</maxRunningApps></user>"#,
    )
    .clean();
    let leaf = pool(&loaded, "root.a.x");
    assert_eq!((leaf.min_share_timeout, leaf.fair_share_timeout), (Some(5000), Some(9000)));
    assert_eq!((leaf.preemptable, leaf.am_preemptable, leaf.weight), (false, false, 1.0));
    assert_eq!(pool(&loaded, "root.default").max_running_apps, Some(4));
    assert_eq!(
        ["ann", "bob"].map(|user| loaded.scheduler.as_fair().unwrap().max_apps_of(user)),
        [Some(2), None]
    );
}

#[test]
fn what_hadoop_will_not_load_is_refused() {
    let rules = |rules| format!("<queuePlacementPolicy>{rules}</queuePlacementPolicy>");
    for (allocations, says) in [
        (r#"<queue name="a.b"/>"#, "has a dot"),
        (r#"<queue name=" "/>"#, "has no name"),
        (r#"<queue name="root"/><queue name="a"/>"#, "beside it"),
        (r#"<queue name="a"><aclSubmitApps></aclSubmitApps></queue>"#, "is empty"),
        (r#"<queue name="a"><weight>heavy</weight></queue>"#, "not a number"),
        (r#"<queue name="a"><schedulingPolicy>dfr</schedulingPolicy></queue>"#, "Write drf"),
        ("<defaultQueueSchedulingPolicy>FIFO</defaultQueueSchedulingPolicy>", "cannot be the default"),
        (&rules(r#"<rule name="specified"/>"#), "past the last rule"),
        (&rules(r#"<rule name="user"/><rule name="default"/>"#), "No app gets past"),
        (&rules(r#"<rule name="nestedUserQueue"/>"#), "no inner rule"),
        (&rules(r#"<rule name="primarygroup"/>"#), "Write primaryGroup"),
        (&rules(""), "no rules"),
    ] {
        Folder::fair("", allocations).error(says);
    }
    Folder::fair("", "").with("fair-scheduler.xml", xml("")).error("not <allocations>");
}

#[test]
fn what_hadoop_passes_over_gets_a_warning() {
    for (inside, says) in [
        ("<userMaxAppsDefault>1</userMaxAppsDefault>", "directly under <allocations>"),
        ("<maxRunningApp>1</maxRunningApp>", "Write <maxRunningApps>"),
        ("<weight>1</weight><weight>2</weight>", "repeated"),
        ("<aclSubmitApps>ann</aclSubmitApps>", "everybody may submit to root"),
        ("<minResources>50%</minResources>", "no effect"),
        ("<minResources>10,240 mb, 2 vcores</minResources>", "comma"),
        ("<minResources>2048mb,1vcores</minResources><maxResources>1024mb,1vcores</maxResources>", "raised"),
        ("<maxRunningApps>-1</maxRunningApps>", "lets no app run"),
    ] {
        one_queue(inside).warning(says);
    }
    Folder::fair("F.locality.threshold.node=0.5", "").warning("Set both");
    Folder::fair("yarn.node-labels.enabled=true", "").warning("Only the Capacity scheduler");
    Folder::fair("F.preemption=true", "").warning("no queue has a timeout");
    Folder::fair("F.preemption.enabled=true", "").warning("Write yarn.scheduler.fair.preemption.");
    Folder::fair("F.locality.delay.node=0.5", "")
        .warning("Write yarn.scheduler.fair.locality.threshold.node.");
}

#[test]
fn drf_under_fair_is_left_out_with_a_warning() {
    let folder = one_queue("<schedulingPolicy>drf</schedulingPolicy>");
    folder.warning("root.a is not created");
    assert_eq!(pool(&folder.accepted(), "root").children.len(), 1);

    let all = Folder::fair(
        "",
        r#"<defaultQueueSchedulingPolicy>DRF</defaultQueueSchedulingPolicy><queue name="a"/>"#,
    );
    assert_eq!(pool(&all.clean(), "root.a").policy, FairPolicy::Drf);
}

#[test]
fn root_default_exists_whatever_its_policy() {
    let folder =
        Folder::fair("", r#"<queue name="default"><schedulingPolicy>drf</schedulingPolicy></queue>"#);
    folder.warning("both it and root use fair");
    assert_eq!(pool(&folder.accepted(), "root.default").policy, FairPolicy::Fair);
}

#[test]
fn a_missing_allocation_file_means_defaults_only_if_its_name_is_relative() {
    Folder::fair("F.allocation.file=other.xml", "").warning("every queue has the defaults");
    Folder::fair("F.allocation.file=/no/such/file.xml", "").error("does not exist");
    Folder::fair("F.allocation.file=hdfs://nn/fair.xml", "").error("not a local file");
}

#[test]
fn the_classic_rules_read_the_older_files_and_spellings() {
    let loaded = Folder::fair("heddle.scheduler.rules=classic", "")
        .with(
            "fair-scheduler.xml",
            xml("F.preemption.enabled=true; F.locality.delay.node=0.5; F.locality.delay.rack=1; \
 F.preemptionInterval=7"),
        )
        .with(
            "fair-allocation.xml",
            r#"<allocations><queue name="a"><minResources>2048</minResources></queue></allocations>"#,
        )
        .clean();
    let fair = loaded.scheduler.as_fair().unwrap();
    assert_eq!(
        (fair.preemption.enabled, fair.preemption.classic_interval, fair.locality_threshold_node),
        (true, 7, 0.5)
    );
    assert_eq!(pool(&loaded, "root.a").min_resources, Resources::new(2048, 0));
    assert!(loaded.allocation_file.unwrap().ends_with("fair-allocation.xml"));
}

#[test]
fn the_classic_rules_also_read_todays_layout() {
    let loaded = Folder::fair("heddle.scheduler.rules=classic", r#"<queue name="a"/>"#).clean();
    assert!(!pool(&loaded, "root.a").is_parent);
}
