//! Where one queue's settings are looked for.

use std::collections::BTreeSet;

use heddle_policy::config::{NO_LABEL, keys};

use crate::reader::ConfReader;

pub(crate) const SHARED_SETTINGS: [&str; 22] = [
    "accessible-node-labels",
    "acl_administer_queue",
    "acl_submit_applications",
    "auto-create-child-queue.enabled",
    "auto-queue-creation-v2.enabled",
    "auto-queue-creation-v2.queue-auto-removal.enable",
    "capacity",
    "default-application-lifetime",
    "default-node-label-expression",
    "disable_preemption",
    "intra-queue-preemption.disable_preemption",
    "max-parallel-apps",
    "maximum-allocation",
    "maximum-allocation-mb",
    "maximum-allocation-vcores",
    "maximum-application-lifetime",
    "maximum-capacity",
    "ordering-policy",
    "priority",
    "queues",
    "reservable",
    "state",
];

pub(crate) const LEAF_SETTINGS: [&str; 7] = [
    "acl_application_max_priority",
    "default-application-priority",
    "maximum-am-resource-percent",
    "maximum-applications",
    "minimum-user-limit-percent",
    "ordering-policy.fair.enable-size-based-weight",
    "user-limit-factor",
];

pub(crate) const PARENT_SETTINGS: [&str; 5] = [
    "allow-zero-capacity-sum",
    "auto-create-child-queue.fail-on-exceeding-parent-capacity",
    "auto-create-child-queue.max-queues",
    "auto-queue-creation-v2.max-queues",
    "auto-queue-creation-v2.maximum-queue-depth",
];

/// What the classic rules accept, with today's spelling.
pub(crate) const OLD_SPELLINGS: [(&str, &str); 3] = [
    ("acl_administer_jobs", "acl_administer_queue"),
    ("acl_administer_queues", "acl_administer_queue"),
    ("acl_submit_jobs", "acl_submit_applications"),
];

/// Whether a key's part after a queue's path belongs to that queue, and so does not name a child.
pub(super) fn starts_a_setting(part: &str) -> bool {
    let settings =
        SHARED_SETTINGS.iter().chain(&["user-settings", "leaf-queue-template", "multi-node-sorting"]);
    settings.filter_map(|setting| setting.split('.').next()).any(|first| first == part)
}

/// A declared queue has only its own keys. One that is made on demand also has its parent's templates.
pub(super) struct QueueKeys<'a> {
    pub reader: &'a ConfReader,
    pub path: String,
    /// The strongest first.
    prefixes: Vec<String>,
}

impl<'a> QueueKeys<'a> {
    pub fn of(reader: &'a ConfReader, path: String) -> Self {
        Self::with_prefixes(reader, path.clone(), vec![keys::of_queue(&path, "")])
    }

    pub fn with_prefixes(reader: &'a ConfReader, path: String, prefixes: Vec<String>) -> Self {
        Self { reader, path, prefixes }
    }

    /// The key that decides a setting, or the one to write if none is set.
    pub fn key(&self, setting: &str) -> String {
        let candidates = self.prefixes.iter().map(|prefix| format!("{prefix}{setting}"));
        let set = candidates.filter(|key| self.reader.is_set(key)).inspect(|key| self.reader.mark_used(key));
        set.reduce(|strongest, _| strongest).unwrap_or_else(|| format!("{}{setting}", self.prefixes[0]))
    }

    pub fn label_key(&self, label: &str, setting: &str) -> String {
        if label == NO_LABEL {
            self.key(setting)
        } else {
            self.key(&format!("accessible-node-labels.{label}.{setting}"))
        }
    }

    /// Every `name` for which `<group>.<name>.<one of the settings>` is set.
    pub fn names_in(&self, group: &str, settings: &[&str]) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for prefix in self.prefixes.iter().map(|prefix| format!("{prefix}{group}.")) {
            let parts = self.reader.properties.starting_with(&prefix).map(|(key, _)| &key[prefix.len()..]);
            let named = parts.filter_map(|rest| rest.rsplit_once('.'));
            names.extend(
                named
                    .filter(|(name, last)| !name.is_empty() && settings.contains(last))
                    .map(|it| it.0.to_owned()),
            );
        }
        names
    }
}
