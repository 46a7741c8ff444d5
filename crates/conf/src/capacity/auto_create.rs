//! The templates of queues that are made on demand.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_policy::config::{Amount, AutoCreate, AutoCreateKind, CapacityQueueSpec, NO_LABEL, keys};

use super::queue::{Inherited, QueueReader};
use super::queue_keys::{QueueKeys, starts_a_setting};
use crate::report::problem;

const LEGACY: &str = "auto-create-child-queue";
const FLEXIBLE: &str = "auto-queue-creation-v2";
const DEFAULT_MAX_QUEUES: u32 = 1000;
const DEFAULT_DEPTH: u32 = 2;
const MAX_DEPTH: u32 = 16;

impl QueueReader<'_> {
    pub fn auto_create_kind(&self, scope: &QueueKeys<'_>) -> Option<AutoCreateKind> {
        let [legacy, flexible] = [LEGACY, FLEXIBLE].map(|kind| scope.key(&format!("{kind}.enabled")));
        match (self.reader.flag(&legacy, false), self.reader.flag(&flexible, false)) {
            (true, also_flexible) => {
                if also_flexible {
                    self.reader.warn(
                        &flexible,
                        problem(format!("This is ignored, as {LEGACY} is on."), "Choose one."),
                    );
                }
                Some(AutoCreateKind::Legacy)
            }
            (false, true) => Some(AutoCreateKind::Flexible),
            (false, false) => None,
        }
    }

    pub fn auto_create(
        &self,
        scope: &QueueKeys<'_>,
        kind: AutoCreateKind,
        declared: &[String],
        above: Inherited<'_>,
    ) -> Arc<AutoCreate> {
        if kind == AutoCreateKind::Legacy {
            return self.legacy(scope, above);
        }
        let depth = |key: &str| {
            let depth = self.reader.at_least::<u32>(key, 1)?;
            if depth > MAX_DEPTH {
                self.reader.error(
                    key,
                    problem(format!("{depth} levels are too many."), format!("Use at most {MAX_DEPTH}.")),
                );
            }
            Some(depth.min(MAX_DEPTH))
        };
        let setting = format!("{FLEXIBLE}.maximum-queue-depth");
        let depth = depth(&scope.key(&setting)).or(depth(&super::key(&setting))).unwrap_or(DEFAULT_DEPTH);
        self.flexible(scope, depth, declared, above)
    }

    fn max_queues(&self, scope: &QueueKeys<'_>, kind: &str) -> u32 {
        self.reader.at_least(&scope.key(&format!("{kind}.max-queues")), 0).unwrap_or(DEFAULT_MAX_QUEUES)
    }

    fn legacy(&self, scope: &QueueKeys<'_>, above: Inherited<'_>) -> Arc<AutoCreate> {
        let path = format!("{}.*", scope.path);
        let prefix = keys::of_queue(&scope.path, "leaf-queue-template.");
        let template = QueueKeys::with_prefixes(self.reader, path.clone(), vec![prefix]);
        let leaf = self.settings(&template, self.plain(&path), above);
        if leaf.capacities.values().any(|on| on.capacity.weight().is_some()) && self.config.legacy_queue_mode
        {
            let fix = format!("Use a percentage, or switch to {FLEXIBLE}.");
            self.reader.error(&template.key("capacity"), problem("This template cannot use weights.", fix));
        }
        let fail_key = scope.key(&format!("{LEGACY}.fail-on-exceeding-parent-capacity"));
        Arc::new(AutoCreate {
            kind: AutoCreateKind::Legacy,
            max_queues: self.max_queues(scope, LEGACY),
            max_depth: 1,
            fail_on_exceeding_capacity: self.reader.flag(&fail_key, false),
            leaf,
            parent: None,
            named: Vec::new(),
        })
    }

    fn flexible(
        &self,
        scope: &QueueKeys<'_>,
        depth: u32,
        declared: &[String],
        above: Inherited<'_>,
    ) -> Arc<AutoCreate> {
        let child = |name: &str, is_parent: bool| {
            let child = self.child_scope(&scope.path, name, is_parent);
            let plain = CapacityQueueSpec {
                is_parent,
                user_limit_factor: -1.0,
                max_am_percent: 1.0,
                ..self.plain(&child.path)
            };
            let mut spec = self.settings(&child, plain.with_capacity(NO_LABEL, Amount::Weight(1.0)), above);
            if is_parent {
                spec.auto_create =
                    Some(self.flexible(&child, depth - 1, &[], self.below(&child, &spec, above)));
            }
            spec
        };
        let shapes = if depth > 1 { &[false, true][..] } else { &[false] };
        let names = self.names_with_settings(&scope.path, declared);
        let named = names.iter().flat_map(|name| shapes.iter().map(move |&is_parent| (name, is_parent)));
        Arc::new(AutoCreate {
            kind: AutoCreateKind::Flexible,
            max_queues: self.max_queues(scope, FLEXIBLE),
            max_depth: depth,
            fail_on_exceeding_capacity: false,
            leaf: child("*", false),
            parent: (depth > 1).then(|| child("*", true)),
            named: named
                .take_while(|_| self.has_room(&scope.key("queues")))
                .map(|(name, is_parent)| child(name, is_parent))
                .collect(),
        })
    }

    /// The child's own keys, then the template of its shape, then the general one. In each, the exact
    /// parent beats one whose last parts are `*`.
    fn child_scope(&self, parent: &str, name: &str, is_parent: bool) -> QueueKeys<'_> {
        let mut parts: Vec<&str> = parent.split('.').collect();
        let mut parents = vec![parent.to_owned()];
        for at in (1..parts.len()).rev().take(MAX_DEPTH as usize) {
            parts[at] = "*";
            parents.push(parts.join("."));
        }
        parents.dedup();
        let path = format!("{parent}.{name}");
        let own = (name != "*").then(|| keys::of_queue(&path, ""));
        let templates = [if is_parent { "parent-template" } else { "leaf-template" }, "template"];
        let templates = templates.iter().flat_map(|template| {
            parents.iter().map(move |parent| keys::of_queue(parent, &format!("{FLEXIBLE}.{template}.")))
        });
        QueueKeys::with_prefixes(self.reader, path, own.into_iter().chain(templates).collect())
    }

    /// The undeclared children that have keys of their own.
    fn names_with_settings(&self, parent: &str, declared: &[String]) -> BTreeSet<String> {
        let prefix = keys::of_queue(parent, "");
        let declared: BTreeSet<&str> = declared.iter().map(String::as_str).collect();
        let under = self.reader.properties.starting_with(&prefix);
        let names = under.filter_map(|(key, _)| Some(key[prefix.len()..].split_once('.')?.0));
        names
            .filter(|name| *name != "*" && !starts_a_setting(name) && !declared.contains(name))
            .map(str::to_owned)
            .collect()
    }
}
