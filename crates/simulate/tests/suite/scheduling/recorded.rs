//! Every story in `tests/stories` ends as it did when Hadoop played it.

use std::fs;
use std::path::Path;

use heddle_simulate::{Options, play};
use serde_json::Value;

/// A field that is absent from the recording is not compared, except in these maps.
const COMPARED_WHOLE: [&str; 3] = [".apps", ".queues", ".by_node"];

fn differences(recorded: &Value, played: &Value, at: &str) -> Vec<String> {
    match (recorded, played) {
        (Value::Object(recorded), Value::Object(played)) => {
            let is_whole = COMPARED_WHOLE.iter().any(|name| at.ends_with(name));
            let extra = played.keys().filter(|key| is_whole && !recorded.contains_key(*key));
            let fields = recorded.iter().flat_map(|(key, value)| {
                differences(value, played.get(key).unwrap_or(&Value::Null), &format!("{at}.{key}"))
            });
            extra.map(|key| format!("{at}.{key} is not in the recording")).chain(fields).collect()
        }
        (Value::Array(recorded), Value::Array(played)) if recorded.len() == played.len() => {
            let pairs = recorded.iter().zip(played).enumerate();
            pairs
                .flat_map(|(nth, (recorded, played))| differences(recorded, played, &format!("{at}[{nth}]")))
                .collect()
        }
        _ if recorded == played => Vec::new(),
        _ => vec![format!("{at} is {played}, and Hadoop gave {recorded}")],
    }
}

fn assert_stories_agree(scheduler: &str) {
    let stories = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/stories")).unwrap();
    let (mut played, mut faults) = (0, Vec::new());
    for story in stories.map(|entry| entry.unwrap()) {
        let name = story.file_name().into_string().unwrap();
        if name.starts_with(scheduler) {
            let recorded =
                serde_json::from_slice(&fs::read(story.path().join("expected.json")).unwrap()).unwrap();
            let outcome = play(&story.path(), Options { shortcuts: true, audit: true });
            let outcome = outcome.unwrap_or_else(|error| panic!("{name}: {error}"));
            faults.extend(differences(&recorded, &serde_json::to_value(outcome).unwrap(), &name));
            played += 1;
        }
    }
    assert!(played > 0);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn fifo_decides_as_hadoop_did() {
    assert_stories_agree("fifo-");
}

#[test]
fn capacity_decides_as_hadoop_did() {
    assert_stories_agree("capacity-");
}

#[test]
fn fair_decides_as_hadoop_did() {
    assert_stories_agree("fair-");
}
