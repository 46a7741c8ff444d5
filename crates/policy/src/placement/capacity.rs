//! Capacity's mapping rules and short queue names.

use std::iter;

use super::{Placed, PlacementError, PlacementRequest, QueueLookup, check_new_path, without_dots};
use crate::Name;
use crate::config::{
    AutoCreateKind, CapacityConfig, DEFAULT_QUEUE, DEFAULT_QUEUE_PATH, Fallback, MappingAction, MappingRule,
    Matcher, parent_path, short_name,
};

const VARIABLES: [&str; 6] =
    ["%user", "%primary_group", "%secondary_group", "%application", "%specified", "%default"];

/// Why a name leads to no leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    #[error("no such queue exists or can be made")]
    Unknown,
    #[error("more than one queue has that short name")]
    Ambiguous,
    #[error("it is a parent queue")]
    NotLeaf,
    #[error("{0}")]
    Illegal(&'static str),
}

impl Unusable {
    pub(super) fn for_app(self, user: &Name, queue: &str) -> PlacementError {
        let (user, queue) = (user.clone(), queue.chars().take(200).collect::<String>().into());
        match self {
            Self::Unknown => PlacementError::UnknownQueue { user, queue },
            Self::Ambiguous => PlacementError::Ambiguous { user, queue },
            Self::NotLeaf => PlacementError::NotLeaf { user, queue },
            Self::Illegal(why) => PlacementError::IllegalName { user, queue, why },
        }
    }
}

/// The full path of the existing Capacity queue that a full path or a unique short name stands for.
pub(super) fn resolve_queue(
    name: &str,
    user: &Name,
    queues: &impl QueueLookup,
) -> Result<Name, PlacementError> {
    existing(name, queues).map_err(|why| why.for_app(user, name))
}

fn existing(name: &str, queues: &impl QueueLookup) -> Result<Name, Unusable> {
    if queues.queue(name).is_some() {
        return Ok(name.into());
    }
    match &queues.paths_named(name)[..] {
        [path] => Ok(path.clone()),
        [] => Err(Unusable::Unknown),
        _ => Err(Unusable::Ambiguous),
    }
}

/// A path may start at any queue whose short name is unique.
fn rooted(name: &str, queues: &impl QueueLookup) -> Result<Name, Unusable> {
    match name.split_once('.') {
        Some((top, rest)) => Ok(format!("{}.{rest}", existing(top, queues)?).into()),
        None => existing(name, queues),
    }
}

fn leaf(name: &str, create: bool, queues: &impl QueueLookup) -> Result<Name, Unusable> {
    let path = rooted(name, queues)?;
    match queues.queue(&path) {
        Some(queue) if queue.is_leaf => Ok(path),
        Some(queue) if queue.spec.is_some_and(|spec| spec.reservable) => {
            Ok(format!("{path}.{}-default", short_name(&path)).into())
        }
        Some(_) => Err(Unusable::NotLeaf),
        None if create => check_new_path(&path).and_then(|()| creatable(&path, queues)).map(|()| path),
        None => Err(Unusable::Unknown),
    }
}

/// Whether the nearest declared ancestor makes queues on demand, and that far down.
fn creatable(path: &str, queues: &impl QueueLookup) -> Result<(), Unusable> {
    let ancestors = iter::successors(parent_path(path), |path| parent_path(path));
    for (depth, ancestor) in (1..).zip(ancestors) {
        let Some(queue) = queues.queue(ancestor) else { continue };
        let auto = queue.spec.and_then(|spec| spec.auto_create.as_ref()).ok_or(Unusable::Unknown)?;
        if !queue.is_dynamic {
            let limit = if auto.kind == AutoCreateKind::Legacy { 1 } else { auto.max_depth };
            return if depth <= limit { Ok(()) } else { Err(Unusable::Unknown) };
        }
    }
    Err(Unusable::Unknown)
}

/// Whether a rule's target could ever name a leaf.
pub fn check_target(target: &str, queues: &impl QueueLookup) -> Result<(), Unusable> {
    let fixed: Vec<&str> = target.split('.').take_while(|part| !VARIABLES.contains(part)).collect();
    let fixed = fixed.join(".");
    if target.split('.').any(str::is_empty) {
        return Err(Unusable::Illegal("a part of the path is empty"));
    } else if fixed == target {
        return leaf(target, true, queues).map(drop);
    } else if fixed.is_empty() {
        return Ok(());
    }
    let parent = rooted(&fixed, queues)?;
    match queues.queue(&parent) {
        Some(queue) if queue.is_leaf => Err(Unusable::Illegal("it lies under a leaf queue")),
        Some(_) => Ok(()),
        None => creatable(&parent, queues),
    }
}

pub(super) fn place(
    config: &CapacityConfig,
    request: &PlacementRequest<'_>,
    queues: &impl QueueLookup,
) -> Result<Placed, PlacementError> {
    let user = &request.identity.user;
    if request.queue == DEFAULT_QUEUE || config.mappings_override {
        let mut mapping = Mapping { request, queues, default: DEFAULT_QUEUE_PATH.to_owned() };
        for (number, rule) in (1..).zip(&config.mapping_rules) {
            let rejected = |why| PlacementError::Rejected {
                user: user.clone(),
                why: format!("mapping rule {number} {why}"),
            };
            if let Some(path) = mapping.apply(rule).map_err(rejected)? {
                return Ok(Placed { path, is_mapped: true });
            }
        }
    }
    let path = leaf(request.queue, true, queues).map_err(|why| why.for_app(user, request.queue))?;
    Ok(Placed { path, is_mapped: false })
}

/// Why a mapping rule rejects an app. It reads on from "mapping rule N ".
#[derive(Debug, thiserror::Error)]
enum Rejection {
    #[error("rejects it")]
    ByRule,
    #[error("names the queue '{target:.200}', but {why}")]
    Target { target: String, why: Unusable },
    #[error(
        "names the queue '{target:.200}', but {why}, and the default queue '{default:.200}' cannot be used"
    )]
    TargetAndDefault { target: String, why: Unusable, default: String },
}

/// One app's way through the rules.
struct Mapping<'a, Q> {
    request: &'a PlacementRequest<'a>,
    queues: &'a Q,
    default: String,
}

impl<Q: QueueLookup> Mapping<'_, Q> {
    /// A leaf, nothing if the next rule is to be tried, or why the app is rejected.
    fn apply(&mut self, rule: &MappingRule) -> Result<Option<Name>, Rejection> {
        if !self.matches(&rule.matcher) {
            return Ok(None);
        }
        let (target, create) = match &rule.action {
            MappingAction::Place { target, create } => (self.expand(target), *create),
            MappingAction::Reject => return Err(Rejection::ByRule),
            MappingAction::SetDefaultQueue(queue) => {
                self.default = self.expand(queue);
                return Ok(None);
            }
        };
        let why = match leaf(&target, create, self.queues) {
            Ok(path) => return Ok(Some(path)),
            Err(why) => why,
        };
        match rule.fallback {
            Fallback::Skip => Ok(None),
            Fallback::Reject => Err(Rejection::Target { target, why }),
            Fallback::PlaceDefault => leaf(&self.default, false, self.queues)
                .map(Some)
                .map_err(|_| Rejection::TargetAndDefault { target, why, default: self.default.clone() }),
        }
    }

    fn matches(&self, matcher: &Matcher) -> bool {
        let who = self.request.identity;
        let is = |pattern: &str, actual: &str| {
            pattern == actual || self.variable(pattern, "").is_some_and(|value| value == actual)
        };
        match matcher {
            Matcher::Everyone => true,
            Matcher::User(user) => &**user == "%user" || is(user, &who.user),
            Matcher::Group(group) => who.groups.iter().any(|own| is(group, own)),
            Matcher::Application(name) => is(name, self.request.app_name),
        }
    }

    fn expand(&self, target: &str) -> String {
        target.split('.').fold(String::new(), |so_far, part| {
            let part = self.variable(part, &so_far).unwrap_or_else(|| part.to_owned());
            // An empty first part must still leave its dot, or the path would pass for a short name.
            if so_far.is_empty() && !part.is_empty() { part } else { format!("{so_far}.{part}") }
        })
    }

    /// A variable's value as a part of a path that so far reads `parent`. Empty if it has none.
    fn variable(&self, name: &str, parent: &str) -> Option<String> {
        let PlacementRequest { identity, queue, app_name } = *self.request;
        let mut groups = identity.groups.iter().map(|group| without_dots(group));
        let has_queue = |group: &String| {
            let path = if parent.is_empty() { group.clone() } else { format!("{parent}.{group}") };
            rooted(&path, self.queues).is_ok_and(|path| self.queues.queue(&path).is_some())
        };
        Some(match name {
            "%user" => without_dots(&identity.user),
            "%primary_group" => groups.next().unwrap_or_default(),
            "%secondary_group" => groups.skip(1).find(has_queue).unwrap_or_default(),
            "%application" => app_name.to_owned(),
            "%specified" if queue == DEFAULT_QUEUE => String::new(),
            "%specified" => queue.to_owned(),
            "%default" => self.default.clone(),
            _ => return None,
        })
    }
}
