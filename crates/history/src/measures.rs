//! The figures of a row, which add up over rows.

use std::ops::AddAssign;

use heddle_policy::Millis;

use crate::database::{Row, Value};

pub(crate) const MINUTE: Millis = 60_000;
pub(crate) const HOUR: Millis = 60 * MINUTE;
pub(crate) const DAY: Millis = 24 * HOUR;

/// The start of the minute, hour or day that holds `at`.
pub(crate) fn floor(at: Millis, span: Millis) -> Millis {
    at - at % span
}

/// Each field is a column of the same name.
macro_rules! figures {
    ($(#[$meta:meta])* $name:ident sums { $($(#[$doc:meta])* $sum:ident),* } maxima { $($maximum:ident),* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub(crate) struct $name { $($(#[$doc])* pub $sum: f64,)* $(pub $maximum: f64,)* }

        impl $name {
            pub(crate) const SUMS: &[&str] = &[$(stringify!($sum)),*];
            pub(crate) const MAXIMA: &[&str] = &[$(stringify!($maximum)),*];

            pub(crate) fn after(&self, mut key: Vec<Value>) -> Vec<Value> {
                key.extend([$(self.$sum,)* $(self.$maximum,)*].map(Value::Real));
                key
            }

            /// What to select from a group of rows, for [`Self::read`].
            pub(crate) fn aggregates() -> String {
                [$(concat!("SUM(", stringify!($sum), ")"),)* $(concat!("MAX(", stringify!($maximum), ")"),)*].join(", ")
            }

            pub(crate) fn read(row: &mut Row) -> Self {
                Self { $($sum: row.real(),)* $($maximum: row.real(),)* }
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                $(self.$sum += other.$sum;)*
                $(self.$maximum = self.$maximum.max(other.$maximum);)*
            }
        }
    };
}

figures! {
    /// Of some applications, over a minute, an hour or a day.
    Measures sums {
        /// For how long they were waiting or running.
        seconds,
        /// Those that were there at its start. Unlike the rest, this does not add up over time.
        apps_carried,
        apps_submitted,
        apps_moved_in,
        containers,
        allocated_mb_seconds,
        allocated_vcore_seconds,
        measured_mb_seconds,
        used_mb_seconds,
        used_vcore_seconds,
        wait_seconds,
        preempted_containers,
        preempted_mb_seconds
    } maxima { peak_mb }
}

figures! {
    /// What agents have measured of containers of one role and size.
    ContainerMeasures sums { runs, seconds, used_mb_seconds, used_vcore_seconds, memory_kills } maxima { peak_mb, peak_vcores, last_at }
}

impl Measures {
    /// What it adds to a longer time, which it begins or not.
    pub(crate) fn as_part(self, is_first: bool) -> Self {
        Self { apps_carried: if is_first { self.apps_carried } else { 0.0 }, ..self }
    }

    pub(crate) fn is_measured(&self) -> bool {
        self.measured_mb_seconds > 0.0
    }
}
