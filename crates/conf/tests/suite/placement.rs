//! Which queue an app lands in, from the rules as they are written.

use heddle_conf::Loaded;
use heddle_policy::acl::Identity;
use heddle_policy::config::SchedulerKind;
use heddle_policy::placement::DeclaredQueues;
use heddle_policy::placement::PlacementRequest;
use heddle_policy::placement::place;
use heddle_testing::folder::Folder;

const TREE: &str = "C.root.queues=default,prod,dev,users; C.root.default.capacity=100; C.root.prod.queues=etl,web; \
    C.root.dev.queues=etl; C.root.users.auto-queue-creation-v2.enabled=true";

/// `who` is a user, then their groups. The answer is a path, or why the app is refused.
fn placed(loaded: &Loaded, who: &str, queue: &str) -> String {
    let queues = match &loaded.scheduler.kind {
        SchedulerKind::Capacity(capacity) => DeclaredQueues::capacity(&capacity.root),
        SchedulerKind::Fair(fair) => DeclaredQueues::fair(&fair.root),
        SchedulerKind::Fifo(_) => DeclaredQueues::default(),
    };
    let names: Vec<&str> = who.split(' ').collect();
    let request =
        PlacementRequest { identity: &Identity::new(names[0], &names[1..]), queue, app_name: "nightly" };
    place(&loaded.scheduler, &request, &queues)
        .map_or_else(|error| error.to_string(), |placed| placed.path.to_string())
}

fn capacity(settings: &str) -> Folder {
    Folder::capacity(&format!("{TREE}; {settings}"))
}

fn fair(rules: &str) -> Loaded {
    let queues = r#"<queue name="ops"/><queue name="teams" type="parent"/>"#;
    Folder::fair("", &format!("{queues}<queuePlacementPolicy>{rules}</queuePlacementPolicy>")).clean()
}

#[test]
fn a_short_name_works_while_it_is_unique() {
    let loaded = capacity("").clean();
    assert_eq!(placed(&loaded, "ann", "web"), "root.prod.web");
    assert_eq!(placed(&loaded, "ann", "root.dev.etl"), "root.dev.etl");
    assert_eq!(placed(&loaded, "ann", ""), "root.default");
    for (queue, says) in [("etl", "ambiguous"), ("prod", "non-leaf"), ("root.users.a.b.c", "unknown queue")] {
        assert!(placed(&loaded, "ann", queue).contains(says), "{queue}");
    }
}

#[test]
fn the_first_mapping_that_matches_wins_for_an_app_that_named_no_queue() {
    let mappings = "C.queue-mappings=u:ann:web,\n g:ops:root.dev.etl, u:%user:users.%user";
    let loaded = capacity(mappings).clean();
    assert_eq!(placed(&loaded, "ann ops", "default"), "root.prod.web");
    assert_eq!(placed(&loaded, "bob staff ops", "default"), "root.dev.etl");
    assert_eq!(placed(&loaded, "j.doe", "default"), "root.users.j_dot_doe");
    assert_eq!(placed(&loaded, "bob ops", "web"), "root.prod.web");

    let overriding = capacity(&format!("{mappings}; C.queue-mappings-override.enable=true")).clean();
    assert_eq!(placed(&overriding, "bob ops", "web"), "root.dev.etl");
}

#[test]
fn a_legacy_mapping_that_leads_nowhere_falls_back_to_default() {
    let loaded = capacity("C.queue-mappings=u:%user:%secondary_group").clean();
    assert_eq!(placed(&loaded, "ann staff other web", "default"), "root.prod.web");
    assert_eq!(placed(&loaded, "ann web", "default"), "root.default");
}

#[test]
fn apps_can_be_mapped_by_name() {
    let loaded = capacity("yarn.scheduler.queue-placement-rules.app-name=nightly:web").clean();
    assert_eq!(placed(&loaded, "ann", "default"), "root.prod.web");
}

#[test]
fn json_rules_skip_reject_and_change_the_default() {
    let rules = r#"{"rules": [
        {"type": "user", "matches": "eve", "policy": "reject"},
        {"type": "group", "matches": "ops", "policy": "primaryGroupUser", "parentQueue": "root.users"},
        {"type": "user", "matches": "*", "policy": "setDefaultQueue", "value": "root.prod.web"},
        {"type": "user", "matches": "*", "policy": "user", "parentQueue": "root.users", "create": false},
        {"type": "application", "matches": "nightly", "policy": "defaultQueue"}]}"#;
    let from_file =
        capacity("C.mapping-rule-format=json; C.mapping-rule-json-file=rules.json").with("rules.json", rules);
    for folder in [from_file, capacity(&format!("C.mapping-rule-format=json; C.mapping-rule-json={rules}"))] {
        let loaded = folder.clean();
        assert!(placed(&loaded, "eve", "default").contains("mapping rule 1 rejects it"));
        assert_eq!(placed(&loaded, "bob staff ops", "default"), "root.users.staff.bob");
        assert_eq!(placed(&loaded, "ann", "default"), "root.prod.web");
    }
}

#[test]
fn a_rule_that_could_never_work_is_refused_at_load() {
    let json = |rule| format!(r#"C.mapping-rule-format=json; C.mapping-rule-json={{"rules": [{rule}]}}"#);
    for (settings, says) in [
        ("C.queue-mappings=x:ann:web", "not a mapping"),
        ("C.queue-mappings=u:ann:nowhere", "no such queue"),
        ("C.queue-mappings=u:ann:prod", "parent queue"),
        ("C.queue-mappings=u:%user:web.%user", "under a leaf"),
        (&json(r#"{"type": "group", "matches": "*", "policy": "user"}"#), "* as a group"),
        (&json(r#"{"type": "user", "matches": "*", "policy": "custom"}"#), "no customPlacement"),
        (&json(r#"{"type": "user", "policy": "user"}"#), "missing field `matches`"),
    ] {
        capacity(settings).error(says);
    }
}

#[test]
fn without_a_policy_fair_makes_the_named_queue_or_one_for_the_user() {
    let open = Folder::fair("", "").clean();
    assert_eq!(
        [placed(&open, "j.doe", "default"), placed(&open, "ann", "a.b")],
        ["root.j_dot_doe", "root.a.b"]
    );
    assert!(placed(&open, "ann", "a.").contains("illegal queue name"));
    let closed = Folder::fair("F.allow-undeclared-pools=false", "").clean();
    assert_eq!(placed(&closed, "ann", "new"), "root.default");
}

#[test]
fn fair_rules_are_tried_in_order() {
    let loaded = fair(
        r#"<rule name="specified" create="false"/><rule name="secondaryGroupExistingQueue"/><rule name="reject"/>"#,
    );
    assert_eq!(placed(&loaded, "ann staff", "ops"), "root.ops");
    assert_eq!(placed(&loaded, "ann staff ops", "new"), "root.ops");
    assert!(placed(&loaded, "ann staff", "new").contains("reject rule"));
    assert!(placed(&loaded, "ann staff", "teams").contains("non-leaf"));
}

#[test]
fn a_default_rule_that_creates_nothing_may_end_the_list() {
    assert_eq!(
        placed(&fair(r#"<rule name="default" queue="ops" create="false"/>"#), "ann", "new"),
        "root.ops"
    );
}

#[test]
fn a_nested_user_queue_is_skipped_when_its_inner_rule_names_a_leaf() {
    let loaded =
        fair(r#"<rule name="nestedUserQueue"><rule name="primaryGroup"/></rule><rule name="default"/>"#);
    assert_eq!(placed(&loaded, "ann teams", "default"), "root.teams.ann");
    assert_eq!(placed(&loaded, "ann ops", "default"), "root.default");
}
