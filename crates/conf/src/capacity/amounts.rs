//! The ways to write a capacity, a container size and a priority list.

use heddle_policy::Resources;
use heddle_policy::acl::{Acl, PriorityAcl, PriorityAcls};
use heddle_policy::config::{Amount, ResourceTypes, Share};
use heddle_policy::resources::{MAX_KINDS, MEMORY};

use crate::report::{Problem, problem, quoted};
use crate::values;

const MAX_WEIGHT: f32 = 10_000.0;

pub(super) fn capacity(text: &str, types: &ResourceTypes, legacy_mode: bool) -> Result<Amount, Problem> {
    match amount(text, types, legacy_mode)? {
        Amount::Percent(percent) if !(0.0..=100.0).contains(&percent) => Err(problem(
            format!("A capacity of {percent} is out of range."),
            "Use a percentage from 0 to 100.",
        )),
        Amount::Absolute(amount) if amount.mb() == 0 => Ok(Amount::Percent(0.0)),
        amount => Ok(amount),
    }
}

pub(super) fn maximum(text: &str, types: &ResourceTypes, legacy_mode: bool) -> Result<Amount, Problem> {
    match amount(text, types, legacy_mode)? {
        Amount::Percent(-1.0) => Ok(Amount::Percent(100.0)),
        Amount::Percent(percent) if percent < 0.0 => Err(problem(
            format!("A maximum of {percent} is out of range."),
            "Use a percentage from 0 to 100.",
        )),
        Amount::Weight(_) => Err(problem("A maximum cannot be a weight.", "Use a percentage from 0 to 100.")),
        Amount::Absolute(amount) if amount.mb() == 0 => Ok(Amount::Percent(100.0)),
        amount => Ok(amount),
    }
}

fn amount(text: &str, types: &ResourceTypes, legacy_mode: bool) -> Result<Amount, Problem> {
    let text = text.trim();
    let Some(pairs) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        return text
            .strip_suffix('w')
            .map_or_else(|| values::float(text).map(Amount::Percent), |it| weight(it).map(Amount::Weight));
    };
    let mut shares = [Share::Absolute(0); MAX_KINDS];
    for (kind, written) in values::resource_pairs(pairs, types)? {
        shares[kind] = match values::split_unit(written) {
            (number, "%") => Share::Percent(values::float(number)?.clamp(0.0, 100.0)),
            (number, "w") => Share::Weight(weight(number)?),
            _ => Share::Absolute(values::amount_in(written, &types.kinds[kind].unit)?),
        };
    }
    let mut fixed = Resources::NONE;
    for (kind, share) in shares.iter().enumerate() {
        match share {
            Share::Absolute(amount) => fixed[kind] = *amount,
            _ if legacy_mode => {
                let fix =
                    "Use amounts alone, or set yarn.scheduler.capacity.legacy-queue-mode.enabled to false.";
                return Err(problem("The legacy queue mode has no percentages or weights inside [ ].", fix));
            }
            _ => return Ok(Amount::Vector(shares)),
        }
    }
    if fixed.mb() == 0 && !fixed.is_none() {
        return Err(problem("An amount with no memory would count as nothing.", "Add memory=…, in MiB."));
    }
    Ok(Amount::Absolute(fixed))
}

fn weight(text: &str) -> Result<f32, Problem> {
    let weight = values::float(text)?;
    let out_of_range = || problem(format!("A weight of {weight} is out of range."), "Use 0w to 10000w.");
    (0.0..=MAX_WEIGHT).contains(&weight).then_some(weight).ok_or_else(out_of_range)
}

/// `maximum-allocation`, where `M` and `G` are binary and a resource left out is 0.
pub(super) fn container_size(text: &str, types: &ResourceTypes) -> Result<Resources, Problem> {
    values::resource_pairs(text, types)?.into_iter().try_fold(Resources::NONE, |size, (kind, written)| {
        let (number, unit) = values::split_unit(written);
        let factors = [("", 1), ("M", 1), ("m", 1), ("G", 1024), ("g", 1024)];
        let factor = values::word(unit, "a unit of a container's size", &factors)
            .map_err(|_| problem(format!("{} has an unknown unit.", quoted(written)), "Use M, G or none."))?;
        Ok(size.with(kind, values::amount(number)?.saturating_mul(if kind == MEMORY { factor } else { 1 })))
    })
}

/// Entries such as `[user=ann group=ops max_priority=5 default_priority=1]`.
pub(super) fn priority_acls(text: &str, cluster_max: i32) -> Result<PriorityAcls, Problem> {
    let entry = |entry: &str| {
        let malformed = || {
            let fix = "Write [user=ann group=ops max_priority=5 default_priority=1].";
            problem(format!("{} is not a priority entry.", quoted(entry)), fix)
        };
        let (mut users, mut groups, mut max_priority, mut default_priority) = ("", "", None, None);
        for (name, value) in entry.split_whitespace().filter_map(|pair| pair.split_once('=')) {
            match name.to_ascii_lowercase().as_str() {
                "user" => users = value,
                "group" => groups = value,
                "max_priority" => max_priority = Some(values::int(value)?.min(cluster_max)),
                "default_priority" => default_priority = Some(values::int(value)?.max(0)),
                _ => return Err(malformed()),
            }
        }
        let max_priority = max_priority.filter(|_| (users, groups) != ("", "")).ok_or_else(malformed)?;
        Ok(PriorityAcl { acl: Acl::parse(&format!("{users} {groups}")), max_priority, default_priority })
    };
    let entries = text.split('[').skip(1).filter_map(|rest| rest.split(']').next());
    entries.filter(|entry| !entry.trim().is_empty()).map(entry).collect::<Result<_, _>>().map(PriorityAcls)
}
