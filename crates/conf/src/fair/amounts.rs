//! The ways to write resources in an allocation file.

use heddle_policy::Resources;
use heddle_policy::config::{FairAmount, Rules, SchedulerConfig};
use heddle_policy::resources::{MAX_KINDS, MEMORY, VCORES};

use crate::report::{Problem, problem, quoted};
use crate::values;

/// `omitted` is the amount of each resource that `name=amount` leaves out.
pub(super) fn parse(text: &str, omitted: Resources, site: &SchedulerConfig) -> Result<FairAmount, Problem> {
    let (is_named, is_percent) = (text.contains('='), text.contains('%'));
    let lower = text.to_lowercase();
    let unreadable = || {
        let fix = "Write it as in \"1024 mb, 2 vcores\", \"memory-mb=1024, vcores=2\" or \"50%\".";
        problem(format!("{} is not an amount of resources.", quoted(text)), fix)
    };
    let before = |text: &str, unit| number_before(text, unit).ok_or_else(unreadable)?;
    let fraction = |text: &str| Ok(before(text, "%")? / 100.0);
    if text.split(',').any(|pair| pair.split_once('=').is_some_and(|(name, _)| name.trim() == "memory")) {
        return Err(problem("An allocation file has no resource called memory.", "Write memory-mb."));
    }
    match (is_named, is_percent) {
        (true, false) => {
            let mut pairs = values::resource_pairs(text, &site.types)?.into_iter();
            pairs
                .try_fold(omitted, |all, (kind, amount)| Ok(all.with(kind, values::amount(amount)?)))
                .map(FairAmount::Fixed)
        }
        (true, true) => {
            let mut parts = [1.0; MAX_KINDS];
            for (kind, percent) in values::resource_pairs(text, &site.types)? {
                parts[kind] = fraction(percent)?;
            }
            Ok(FairAmount::OfCluster(parts))
        }
        (false, true) if !lower.contains(',') => Ok(FairAmount::OfCluster([fraction(&lower)?; MAX_KINDS])),
        (false, true) => {
            let part =
                |name| fraction(lower.split(',').find(|part| part.contains(name)).ok_or_else(unreadable)?);
            let mut parts = [0.0; MAX_KINDS];
            (parts[MEMORY], parts[VCORES]) = (part("memory")?, part("cpu")?);
            Ok(FairAmount::OfCluster(parts))
        }
        (false, false) => match values::amount(text) {
            Ok(mb) if site.rules == Rules::Classic => Ok(FairAmount::Fixed(omitted.with(MEMORY, mb))),
            _ => {
                let (mb, vcores) = (before(&lower, "mb")?, before(&lower, "vcores")?);
                if mb.max(vcores) > f64::from(i32::MAX) {
                    return Err(problem(
                        format!("{} is too large.", quoted(text)),
                        "Use numbers up to 2147483647.",
                    ));
                }
                Ok(FairAmount::Fixed(Resources::new(mb as i64, vcores as i64)))
            }
        },
    }
}

/// The first number that has `unit` after it. Like Hadoop, this passes over any other text.
fn number_before(text: &str, unit: &str) -> Option<Result<f64, Problem>> {
    text.split_inclusive(unit).filter_map(|piece| piece.strip_suffix(unit)).find_map(|piece| {
        let piece = piece.trim_end();
        let rest = piece.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = piece[rest.len()..].trim_start_matches('.').parse().ok()?;
        let negative = || problem(format!("{} has a negative amount.", quoted(text)), "Remove the sign.");
        Some(if rest.ends_with('-') { Err(negative()) } else { Ok(number) })
    })
}

/// Whether a comma splits a number, as in `10,240 mb`, which Hadoop reads as 240.
pub(super) fn has_grouped_digits(text: &str) -> bool {
    !text.contains('=') && text.as_bytes().windows(3).any(|it| matches!(it, [b'0'..=b'9', b',', b'0'..=b'9']))
}
