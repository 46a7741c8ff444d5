//! Hadoop's one key space: later layers win, `final` locks a key, and `${…}` is expanded on reading.

use std::collections::BTreeMap;
use std::env;
use std::ops::{Bound, Range};

use crate::report::{Finding, Place, Problem, problem};

/// Hadoop's limit: a value that needs this many substitutions is an error.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_GROWTH_BYTES: usize = 64 << 10;

/// Old names that Hadoop rewrites, with the new ones.
const DEPRECATED: [(&str, &str); 14] = [
    ("yarn.resourcemanager.zk-acl", "hadoop.zk.acl"),
    ("yarn.resourcemanager.zk-address", "hadoop.zk.address"),
    ("yarn.resourcemanager.zk-auth", "hadoop.zk.auth"),
    ("yarn.resourcemanager.zk-num-retries", "hadoop.zk.num-retries"),
    ("yarn.resourcemanager.zk-retry-interval-ms", "hadoop.zk.retry-interval-ms"),
    ("yarn.resourcemanager.zk-timeout-ms", "hadoop.zk.timeout-ms"),
    ("yarn.resourcemanager.system-metrics-publisher.enabled", "yarn.system-metrics-publisher.enabled"),
    ("yarn.resourcemanager.display.per-user-apps", "yarn.webapp.filter-entity-list-by-user"),
    ("yarn.client.max-nodemanagers-proxies", "yarn.client.max-cached-nodemanagers-proxies"),
    ("topology.script.file.name", "net.topology.script.file.name"),
    ("topology.script.number.args", "net.topology.script.number.args"),
    ("topology.node.switch.mapping.impl", "net.topology.node.switch.mapping.impl"),
    ("fs.default.name", "fs.defaultFS"),
    ("dfs.web.ugi", "hadoop.http.staticuser.user"),
];

pub(super) fn current_name(key: &str) -> &str {
    DEPRECATED.iter().find(|(old, _)| *old == key).map_or(key, |(_, new)| new)
}

/// Who wrote a value, which decides what it may override and refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    Default,
    File,
    /// Sent over the network. It may not read the server's files or environment.
    Request,
    CommandLine,
}

#[derive(Clone, Debug)]
pub(super) struct Property {
    /// `None` sets nothing, though it may lock the key.
    pub value: Option<String>,
    pub is_final: bool,
    pub layer: Layer,
    pub place: Place,
}

impl Property {
    pub(super) fn new(value: &str, layer: Layer, place: Place) -> Self {
        Self { value: Some(value.to_owned()), is_final: false, layer, place }
    }
}

#[derive(Debug, Default)]
pub struct Properties(BTreeMap<String, Property>);

impl Properties {
    /// A value with its `${…}` references expanded.
    pub fn get(&self, key: &str) -> Option<String> {
        self.expanded(key).ok()?
    }

    /// The keys that start with `prefix`, in order, with their values as written.
    pub fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let from = self.0.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(key, _)| key.starts_with(prefix))
            .filter_map(|(key, property)| Some((key.as_str(), property.value.as_deref()?)))
    }

    pub(super) fn property(&self, key: &str) -> Option<&Property> {
        self.0.get(current_name(key)).filter(|property| property.value.is_some())
    }

    /// Lays a value over the earlier ones. The answer is a warning about the one that lost.
    pub(super) fn set(&mut self, key: &str, new: Property) -> Option<Finding> {
        let Some(old) = self.0.get_mut(current_name(key)) else {
            self.0.insert(current_name(key).to_owned(), new);
            return None;
        };
        if old.layer == Layer::CommandLine && new.layer != Layer::CommandLine {
            return None;
        }
        if new.value.is_none() {
            old.is_final |= new.is_final;
            return None;
        }
        if old.is_final {
            let message = format!("This value is ignored, because the key is final at {}.", old.place);
            return Some(
                problem(message, "Remove this setting, or the <final> there.").at(&new.place, Some(key)),
            );
        }
        let is_repeat = old.value.is_some() && old.layer == new.layer && matches!(new.place, Place::Span(..));
        let warning = is_repeat.then(|| {
            let message = format!("The key is repeated, and this value replaces the one at {}.", old.place);
            problem(message, "Keep only one of them.").at(&new.place, Some(key))
        });
        *old = new;
        warning
    }

    /// Whether a later layer can change this key.
    pub(super) fn is_locked(&self, key: &str) -> bool {
        self.0.get(current_name(key)).is_some_and(|old| old.is_final || old.layer == Layer::CommandLine)
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.0.remove(current_name(key));
    }

    pub(super) fn expanded(&self, key: &str) -> Result<Option<String>, Problem> {
        let Some(Property { value: Some(written), layer, .. }) = self.property(key) else { return Ok(None) };
        let (mut text, mut is_trusted) = (written.clone(), *layer != Layer::Request);
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(span) = first_reference(&text) else { return Ok(Some(text)) };
            let name = &text[span.start + 2..span.end - 1];
            let property = self.property(name);
            let from_environment = is_trusted.then(|| environment(name)).flatten();
            let Some(value) = from_environment.or_else(|| property?.value.clone()) else {
                return Ok(Some(text));
            };
            is_trusted &= property.is_none_or(|property| property.layer != Layer::Request);
            if value.contains(&text[span.clone()]) {
                return Ok(Some(written.clone()));
            }
            text.replace_range(span, &value);
            if text.len() > written.len() + MAX_GROWTH_BYTES {
                return Err(problem("Its ${…} references add more than 64 KiB.", "Write the value out."));
            }
        }
        Err(problem(
            format!("The value needs {MAX_SUBSTITUTIONS} or more substitutions of ${{…}}."),
            "Look for keys that refer to each other.",
        ))
    }
}

/// The leftmost `${name}` whose name has no space or `$`, which makes it the innermost too.
fn first_reference(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let rest = &text[start + 2..];
        let length = rest.find([' ', '$', '}'])?;
        (length > 0 && rest[length..].starts_with('}')).then_some(start..start + length + 3)
    })
}

/// `env.X`, `env.X:-default`, `env.X-default`, and the two Java properties that files commonly use.
fn environment(name: &str) -> Option<String> {
    let variable = match name {
        "user.name" => "USER",
        "user.home" => "HOME",
        _ => name.strip_prefix("env.")?,
    };
    let Some((variable, default)) = variable.split_once('-') else { return env::var(variable).ok() };
    let value = match variable.strip_suffix(':') {
        Some(variable) => env::var(variable).ok().filter(|value| !value.is_empty()),
        None => env::var(variable).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}
