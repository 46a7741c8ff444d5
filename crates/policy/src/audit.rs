//! What an audit finds.

use std::fmt::Debug;

use crate::usage::{PerPartition, Usage};

/// One line for each figure that disagrees.
#[derive(Debug, Default)]
pub(crate) struct Findings(pub Vec<String>);

impl Findings {
    pub(crate) fn expect<T: PartialEq + Debug>(
        &mut self,
        what: impl FnOnce() -> String,
        recorded: T,
        counted: T,
    ) {
        if recorded != counted {
            self.0
                .push(format!("{}: the scheduler has {recorded:?}, and counting gives {counted:?}", what()));
        }
    }

    pub(crate) fn expect_usage(
        &mut self,
        whose: &dyn Fn() -> String,
        recorded: &PerPartition<Usage>,
        counted: &PerPartition<Usage>,
    ) {
        for partition in recorded.partitions().chain(counted.partitions().skip(recorded.partitions().count()))
        {
            self.expect(
                || format!("usage of {} on partition {}", whose(), partition.0),
                recorded[partition],
                counted[partition],
            );
        }
    }
}
