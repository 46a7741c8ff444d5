//! What Heddle makes of each of Hadoop's keys: it serves it, the key has no consequence here, or a feature is missing.

use std::sync::LazyLock;

use crate::reader::ConfReader;
use crate::report::{Half, problem};
use crate::values::{self, class_name};

pub(super) const KEY_STORES: &str = "Other uses of certificates";
pub(super) const RESERVATIONS: &str = "The reservation system";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyClass {
    Served,
    NoConsequence,
    /// With the name of the feature.
    NotServed(&'static str),
}

struct Feature {
    name: &'static str,
    half: Half,
    loss: &'static str,
    fix: &'static str,
    /// Each with the condition on which it switches the feature on, which may be empty.
    keys: Vec<(&'static str, &'static str)>,
}

fn entries(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

static FEATURES: LazyLock<Vec<Feature>> = LazyLock::new(|| {
    let mut features = Vec::<Feature>::new();
    for line in entries(include_str!("unserved.txt")) {
        if let Some((name, half)) = line.strip_prefix('[').and_then(|rest| rest.split_once("] ")) {
            let half = half.parse().expect("the table names a half");
            features.push(Feature { name, half, loss: "", fix: "", keys: Vec::new() });
            continue;
        }
        let feature = features.last_mut().expect("the table starts with a feature");
        match line.split_once(' ').unwrap_or((line, "")) {
            ("loss:", text) => feature.loss = text,
            ("fix:", text) => feature.fix = text,
            key => feature.keys.push(key),
        }
    }
    features
});

/// Every key with its class. A final `*` stands for any ending, and the first entry that matches counts.
pub fn all() -> &'static [(&'static str, KeyClass)] {
    static ALL: LazyLock<Vec<(&str, KeyClass)>> = LazyLock::new(|| {
        let served = entries(include_str!("served.txt")).map(|key| (key, KeyClass::Served));
        let idle = entries(include_str!("no_consequence.txt")).map(|key| (key, KeyClass::NoConsequence));
        let missing = FEATURES
            .iter()
            .flat_map(|it| it.keys.iter().map(|(key, _)| (*key, KeyClass::NotServed(it.name))));
        let mut all: Vec<_> = served.chain(missing).chain(idle).collect();
        all.sort_by_key(|(key, _)| (key.ends_with('*'), *key));
        all
    });
    &ALL
}

pub(super) fn class_of(key: &str) -> Option<KeyClass> {
    let matches =
        |pattern: &str| pattern.strip_suffix('*').map_or(key == pattern, |start| key.starts_with(start));
    all().iter().find(|(pattern, _)| matches(pattern)).map(|&(_, class)| class)
}

fn is_met(condition: &str, value: &str) -> bool {
    let is = |word: &str| [value, class_name(value)].iter().any(|it| it.eq_ignore_ascii_case(word));
    match condition.split_once(' ').unwrap_or((condition, "")) {
        ("set", _) => true,
        ("positive", _) => values::long(value).is_ok_and(|number| number > 0),
        ("lists", word) => values::list(value).any(|entry| entry.eq_ignore_ascii_case(word)),
        ("not", words) => !words.split(' ').any(is),
        (flag, _) => value.eq_ignore_ascii_case(flag),
    }
}

fn feature(name: &str) -> &'static Feature {
    FEATURES.iter().find(|feature| feature.name == name).expect("the table has the feature")
}

/// Records that `key` asks for a feature. The caller says so in words of its own.
pub(super) fn record(reader: &ConfReader, name: &str, key: &str) {
    let Feature { name, half, .. } = feature(name);
    reader.note_unserved(name, *half, key);
}

/// Records it, and warns in the table's words.
pub(super) fn warn(reader: &ConfReader, name: &str, key: &str) {
    let Feature { loss, fix, .. } = feature(name);
    record(reader, name, key);
    reader.warn(key, problem(*loss, *fix));
}

/// Warns of each feature that a `relevant` key switches on.
pub(super) fn warn_of_unserved(reader: &ConfReader, relevant: impl Fn(&str, Half) -> bool) {
    for feature in FEATURES.iter() {
        for (key, condition) in
            feature.keys.iter().filter(|(key, it)| !it.is_empty() && relevant(key, feature.half))
        {
            if reader.word(key).is_some_and(|value| is_met(condition, &value)) {
                warn(reader, feature.name, key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_switch_has_a_known_condition_and_says_what_is_lost_and_what_to_do() {
        for feature in FEATURES.iter() {
            for (key, condition) in feature.keys.iter().filter(|(_, condition)| !condition.is_empty()) {
                let kind = condition.split(' ').next().unwrap();
                assert!(["true", "false", "set", "positive", "lists", "not"].contains(&kind), "{key}");
                assert!(
                    feature.loss.ends_with('.') && feature.fix.ends_with('.') && !key.ends_with('*'),
                    "{key}"
                );
            }
        }
    }
}
