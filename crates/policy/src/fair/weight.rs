//! An app's weight, which both its share and its place in the order depend on.

use std::f64::consts::LN_2;

use crate::config::{Rules, SchedulerConfig};
use crate::{Millis, Resources};

/// 1, unless weights are size-based. The classic rules then also boost an app while it is new.
pub(crate) fn app_weight(config: &SchedulerConfig, demand: &Resources, started: Millis, now: Millis) -> f32 {
    let Some(fair) = config.as_fair().filter(|fair| fair.size_based_weight) else {
        return 1.0;
    };
    let weight = ((demand.mb().max(0) as f64).ln_1p() / LN_2) as f32;
    let is_new = now.saturating_sub(started) < fair.new_app_boost_duration;
    if config.rules == Rules::Classic && is_new { weight * fair.new_app_boost_factor } else { weight }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{FairConfig, SchedulerKind};

    const DEMAND: Resources = Resources::new(1023, 1);

    fn size_based(rules: Rules) -> SchedulerConfig {
        let fair = FairConfig { size_based_weight: true, ..FairConfig::default() };
        SchedulerConfig { rules, ..SchedulerConfig::new(SchedulerKind::Fair(fair)) }
    }

    #[test]
    fn apps_weigh_the_same_unless_weights_are_size_based() {
        assert_eq!(app_weight(&SchedulerConfig::fair([]), &DEMAND, 0, 0), 1.0);
        assert_eq!(app_weight(&size_based(Rules::Hadoop3), &DEMAND, 0, 0), 10.0);
    }

    #[test]
    fn the_classic_boost_lasts_five_minutes() {
        let classic = size_based(Rules::Classic);
        assert_eq!(app_weight(&classic, &DEMAND, 1000, 300_999), 30.0);
        assert_eq!(app_weight(&classic, &DEMAND, 1000, 301_000), 10.0);
    }
}
