//! What Heddle's own API says. The routes send these, the web page draws them, and the command line
//! reads them back. Times are milliseconds since the Unix epoch.

/// Gives each item its JSON form and its OpenAPI schema.
macro_rules! records {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

mod app;
mod cluster;
mod error;
mod explanation;
mod history;
mod logs;
mod node;
pub mod plan;
mod preemption;
mod queue;

use std::collections::BTreeMap;
use std::fmt;

pub use app::*;
pub use cluster::*;
pub use error::*;
pub use explanation::*;
use heddle_policy::Resources;
use heddle_policy::config::ResourceTypes;
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::resources::VCORES;
use heddle_policy::usage::{self, ResourceCount};
pub use history::*;
pub use logs::*;
pub use node::*;
pub use preemption::*;
pub use queue::*;

use crate::text;

records! {
    #[derive(PartialEq)]
    #[serde(deny_unknown_fields)]
    pub struct Amount {
        /// MiB.
        pub mb: i64,
        pub vcores: i64,
        /// Every other declared resource that is not zero, by name and in its declared unit.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub other: BTreeMap<String, i64>,
    }

    /// Some containers, and their combined size.
    pub struct Holding {
        pub containers: i64,
        pub size: Amount,
    }

    pub struct Usage {
        pub used: Holding,
        /// Nodes held for requests that do not fit yet.
        pub reserved: Holding,
        /// Asked for and not yet granted.
        pub pending: Holding,
    }
}

impl Amount {
    pub fn of(amount: Resources, types: &ResourceTypes) -> Self {
        let other = types.kinds.iter().zip(amount.0).skip(VCORES + 1).filter(|&(_, value)| value != 0);
        let other = other.map(|(kind, value)| (kind.name.to_string(), value)).collect();
        Self { mb: amount.mb(), vcores: amount.vcores(), other }
    }

    /// Refuses a resource that is not declared.
    pub fn resources(&self, types: &ResourceTypes) -> Result<Resources, CallError> {
        self.other.iter().try_fold(Resources::new(self.mb, self.vcores), |sum, (name, &value)| {
            let why = match types.position(name) {
                Some(kind) if kind > VCORES => return Ok(sum.with(kind, value)),
                Some(_) => format!("The resource {name} has a field of its own."),
                None => format!("The resource {name:.100} is not in yarn.resource-types."),
            };
            Err(ErrorKind::Invalid.because(why))
        })
    }
}

/// `4 GiB, 2 vcores, 1 yarn.io/gpu`.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", if self.mb == 0 { "0 MiB".to_owned() } else { text::memory(self.mb) })?;
        // Limits and shares under a memory-only policy have no vcores.
        if self.vcores != 0 {
            write!(f, ", {}", text::counted(self.vcores, "vcore"))?;
        }
        self.other.iter().try_for_each(|(name, value)| write!(f, ", {value} {name}"))
    }
}

impl Usage {
    pub fn of(usage: usage::Usage, types: &ResourceTypes) -> Self {
        let holding = |tally: ResourceCount| Holding {
            containers: tally.containers,
            size: Amount::of(tally.amount, types),
        };
        Self {
            used: holding(usage.allocated),
            reserved: holding(usage.reserved),
            pending: holding(usage.pending),
        }
    }
}

/// Hadoop writes "no limit" as the largest Java int.
pub fn java_int(limit: Option<u32>) -> i32 {
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(i32::MAX)
}
