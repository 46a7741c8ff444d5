//! Fair's placement rules.

use std::iter;

use super::{PlacementError, PlacementRequest, QueueLookup, Unusable, check_new_path, without_dots};
use crate::Name;
use crate::config::{DEFAULT_QUEUE, FairConfig, FairRule, ROOT, parent_path};

impl FairRule {
    /// The queue that this rule chooses, or nothing if the next rule is to be tried.
    fn apply(
        &self,
        request: &PlacementRequest<'_>,
        queues: &impl QueueLookup,
    ) -> Result<Option<String>, PlacementError> {
        let who = request.identity;
        let rejected = |why: &str| PlacementError::Rejected { user: who.user.clone(), why: why.to_owned() };
        let allowed =
            |path: &String, create| create || queues.queue(path).is_some_and(|queue| !queue.is_dynamic);
        let first_under = |parent: &Option<Box<Self>>, names: &[Name], create| {
            let parent = match parent {
                Some(rule) => rule.apply(request, queues)?,
                None => Some(ROOT.to_owned()),
            };
            let parent = parent.filter(|path| queues.queue(path).is_none_or(|queue| !queue.is_leaf));
            Ok(parent.and_then(|parent| {
                let paths = names.iter().map(|name| format!("{parent}.{}", without_dots(name.trim())));
                paths.into_iter().find(|path| allowed(path, create))
            }))
        };
        match self {
            Self::Specified { create } => {
                check_new_path(request.queue).map_err(|why| why.for_app(&who.user, request.queue))?;
                let named = (request.queue != DEFAULT_QUEUE).then(|| with_root(request.queue));
                Ok(named.filter(|path| allowed(path, *create)))
            }
            Self::User { create, parent } => first_under(parent, std::slice::from_ref(&who.user), *create),
            Self::PrimaryGroup { create, parent } => first_under(
                parent,
                who.groups.get(..1).ok_or_else(|| rejected("the user has no groups"))?,
                *create,
            ),
            Self::SecondaryGroupExisting { parent } => first_under(parent, &who.groups, false),
            Self::Default { create, queue } => {
                Ok(Some(with_root(queue)).filter(|path| allowed(path, *create)))
            }
            Self::Reject => Err(rejected("it reached the reject rule")),
        }
    }
}

/// The full path that a Fair queue name stands for.
pub fn with_root(name: &str) -> String {
    if name.split('.').next() == Some(ROOT) { name.to_owned() } else { format!("{ROOT}.{name}") }
}

pub(super) fn place(
    config: &FairConfig,
    request: &PlacementRequest<'_>,
    queues: &impl QueueLookup,
) -> Result<Name, PlacementError> {
    let user = &request.identity.user;
    for rule in &config.placement_rules {
        if let Some(path) = rule.apply(request, queues)? {
            check_leaf(&path, queues).map_err(|why| why.for_app(user, &path))?;
            return Ok(path.into());
        }
    }
    Err(PlacementError::Rejected { user: user.clone(), why: "no rule gave it a queue".to_owned() })
}

fn check_leaf(path: &str, queues: &impl QueueLookup) -> Result<(), Unusable> {
    if let Some(queue) = queues.queue(path) {
        return if queue.is_leaf { Ok(()) } else { Err(Unusable::NotLeaf) };
    }
    check_new_path(path)?;
    let mut ancestors = iter::successors(parent_path(path), |path| parent_path(path));
    match ancestors.find_map(|ancestor| queues.queue(ancestor)) {
        Some(nearest) if nearest.is_leaf => Err(Unusable::Illegal("it lies under a leaf queue")),
        _ => Ok(()),
    }
}
