//! A gang over the JSON API, and from `heddle run`.

use serde_json::{Value, json};

use crate::console::rig::{Rig, assert_has};
use crate::life::client::size;
use crate::run::site::{Site, outcome};

#[test]
fn a_master_on_the_json_api_gets_its_whole_gang_in_one_reply_or_withdraws_it() {
    let rig = Rig::start();
    let mut node = rig.node("127.0.0.2:1");
    let (app, mut master) = rig.run(json!({"queue": "default"}));
    let asks = |count| json!([{"size": size(1024), "count": count}]);
    let empty = json!({"responseId": 0, "gang": {}});
    assert_eq!(rig.api.refusal(&master.path, empty), (400, "INVALID_ASK".to_owned()));

    master.call(json!({"asks": asks(12), "gang": {"timeoutSeconds": 600}}));
    node.call(json!({}));
    rig.text("/readyz");
    assert_has(&rig.output(&format!("explain {app}")), &["GANG_TOO_LARGE"]);
    rig.node("127.0.0.3:1");
    assert_eq!(master.until("granted", json!({})).as_array().map(Vec::len), Some(12));

    assert_eq!(master.call(json!({"asks": asks(9), "gang": {}}))["granted"], Value::Null);
    master.call(json!({"gang": {"containers": 0}}));
    let mut other = rig.node("127.0.0.4:1");
    other.call(json!({}));
    assert_eq!(master.until("granted", json!({})).as_array().map(Vec::len), Some(1));
}

#[test]
fn heddle_run_starts_a_gang_or_says_why_none_of_it_ran() {
    let site = Site::new("");
    let _agent = site.agent(3072);
    let (status, out, _) = outcome(&mut site.heddle("run --gang -n 3 --lifetime 5m -- echo ran"));
    assert_eq!((status, out.matches("ran").count()), (0, 3));

    let (status, out, errors) = outcome(&mut site.heddle("run --gang --gang-timeout 2s -n 9 -- echo ran"));
    assert_eq!((status, &*out), (125, ""));
    assert_has(&errors, &["gang of 9 containers did not start within 2 s", "GANG_TOO_LARGE"]);
}
