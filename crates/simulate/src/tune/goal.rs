//! A goal, as people write it, and how far a replay is from it.

use std::str::FromStr;
use std::sync::LazyLock;

use heddle_policy::Millis;
use regex::Regex;

use crate::replay::Timing;

static SENTENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) ^ (?<queue>\S+) \s+ (?<verb>waits?|finish(?:es)?) \s* (?:in\s+)?
        (?: under | below | within | less\s+than | at\s+most | <=? ) \s* (?<limit>.+?)
        (?: \s+ (?<mean>on\s+average) | \s+ for \s+ (?<percent>\S+?) \s* % (?: \s+ of \s+ (?:its\s+|the\s+)? (?<noun>\w+) )? )? \.? $";
    Regex::new(pattern).expect("it is a pattern")
});
const USUAL_PERCENT: f64 = 95.0;

#[derive(Clone, Debug)]
pub struct Goal {
    pub text: String,
    /// It stands for its descendants too.
    pub queue: String,
    is_of_waits: bool,
    /// `None` is the mean.
    percent: Option<f64>,
    pub limit: Millis,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadGoal {
    #[error(
        "write it as \"QUEUE waits under 1m for 95% of its containers\", or with \"finishes\" and \"applications\", or \"on average\""
    )]
    Sentence,
    #[error("{0:?} is not a time, such as 30s or 5m")]
    Time(String),
    #[error("{0}% is not above 0 and at most 100")]
    Percent(String),
    #[error("containers wait, and applications finish")]
    Noun,
}

impl FromStr for Goal {
    type Err = BadGoal;

    fn from_str(text: &str) -> Result<Self, BadGoal> {
        let parts = SENTENCE.captures(text.trim()).ok_or(BadGoal::Sentence)?;
        let part = |name| parts.name(name).map(|it| it.as_str().to_lowercase());
        let time = part("limit").unwrap_or_default();
        let spelt = ["a ", "an ", "one "]
            .iter()
            .find_map(|one| time.strip_prefix(one))
            .map_or(time.clone(), |unit| format!("1 {unit}"));
        let limit = humantime::parse_duration(&spelt)
            .ok()
            .and_then(|it| it.as_millis().try_into().ok())
            .filter(|&it| it > 0);
        let percent = part("percent").map(|it| {
            it.parse().ok().filter(|&it: &f64| it > 0.0 && it <= 100.0).ok_or(BadGoal::Percent(it))
        });
        let is_of_waits = part("verb").is_some_and(|verb| verb.starts_with("wait"));
        if part("noun").is_some_and(|noun| {
            !if is_of_waits {
                noun == "containers"
            } else {
                ["applications", "apps", "jobs"].contains(&&*noun)
            }
        }) {
            return Err(BadGoal::Noun);
        }
        let percent = percent.transpose()?.or(part("mean").is_none().then_some(USUAL_PERCENT));
        Ok(Self {
            text: text.trim().to_owned(),
            queue: parts["queue"].to_owned(),
            is_of_waits,
            percent,
            limit: limit.ok_or(BadGoal::Time(time))?,
        })
    }
}

/// Whether `path` is the queue that `name` means, or lies below it. Either may leave out its first parts.
pub fn is_within(path: &str, name: &str) -> bool {
    name == "root"
        || format!(".root.{}.", path.strip_prefix("root.").unwrap_or(path)).contains(&format!(".{name}."))
}

impl Goal {
    /// In milliseconds. `None` if there is nothing to measure.
    pub fn figure<'a>(&self, jobs: impl Iterator<Item = &'a Timing>) -> Option<f64> {
        let times =
            jobs.flat_map(|job| if self.is_of_waits { &job.waits[..] } else { job.completion.as_slice() });
        let mut times = Vec::from_iter(times.copied());
        let last = times.len().checked_sub(1)?;
        Some(match self.percent {
            Some(percent) => {
                let rank = (times.len() as f64 * percent / 100.0).ceil() as usize;
                *times.select_nth_unstable(rank.saturating_sub(1).min(last)).1 as f64
            }
            None => times.iter().map(|&time| time as f64).sum::<f64>() / times.len() as f64,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_goal_is_read_as_people_write_it_and_a_wrong_part_is_named() {
        let read = |text: &str| text.parse().map(|it: Goal| (it.queue, it.is_of_waits, it.percent, it.limit));
        assert_eq!(
            read("production waits under a minute for 95% of its containers"),
            Ok(("production".into(), true, Some(95.0), 60_000))
        );
        assert_eq!(
            read(" Etl Finishes within 2 hours on average. "),
            Ok(("Etl".into(), false, None, 7_200_000))
        );
        assert_eq!(read("root.a wait<1m 30s"), Ok(("root.a".into(), true, Some(95.0), 90_000)));
        assert_eq!(read("a waits under 60"), Err(BadGoal::Time("60".into())));
        assert_eq!(read("a waits under 1m for 150%"), Err(BadGoal::Percent("150".into())));
        assert_eq!(read("a waits under 1m for 50% of its jobs"), Err(BadGoal::Noun));
        assert_eq!(read("faster"), Err(BadGoal::Sentence));
    }
}
