//! The names and units behind the positions of `Resources`.

use std::fmt::Write;

use crate::resources::{MAX_KINDS, MEMORY, VCORES};
use crate::{Name, Resources};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub name: Name,
    /// Hadoop's spelling, such as `Mi` or `G`. Empty for a plain count.
    pub unit: Name,
}

/// Memory and vcores first, then the declared kinds, at most `MAX_KINDS` in all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceTypes {
    pub kinds: Vec<ResourceType>,
}

impl Default for ResourceTypes {
    fn default() -> Self {
        Self { kinds: Vec::new() }.with(Self::MEMORY_NAME, "Mi").with(Self::VCORES_NAME, "")
    }
}

impl ResourceTypes {
    pub const MEMORY_NAME: &str = "memory-mb";
    pub const VCORES_NAME: &str = "vcores";

    /// Declares one more kind. The caller keeps the count within `MAX_KINDS`.
    pub fn with(mut self, name: &str, unit: &str) -> Self {
        debug_assert!(self.kinds.len() < MAX_KINDS);
        self.kinds.push(ResourceType { name: name.into(), unit: unit.into() });
        self
    }

    pub fn count(&self) -> usize {
        self.kinds.len()
    }

    /// The position of a resource. `memory` is the older name of `memory-mb`.
    pub fn position(&self, name: &str) -> Option<usize> {
        if name == "memory" {
            return Some(MEMORY);
        }
        self.kinds.iter().position(|kind| &*kind.name == name)
    }

    pub fn name(&self, position: usize) -> &str {
        self.kinds.get(position).map_or("", |kind| &kind.name)
    }

    /// An amount as Hadoop prints it: `<memory:1024, vCores:1, yarn.io/gpu: 2>`.
    pub fn show(&self, amount: Resources) -> String {
        let mut text = format!("<memory:{}, vCores:{}", amount[MEMORY], amount[VCORES]);
        for (position, kind) in self.kinds.iter().enumerate().skip(VCORES + 1) {
            if amount[position] != 0 {
                let _ = write!(text, ", {}: {}{}", kind.name, amount[position], kind.unit);
            }
        }
        text + ">"
    }

    /// Restates an amount in another unit, truncating. `None` for an unknown unit or an overflow.
    pub fn convert(amount: i64, from: &str, to: &str) -> Option<i64> {
        let (from, to) = (unit_size(from)?, unit_size(to)?);
        // Dividing by the common factor first keeps every product that has an answer within 128 bits.
        let common = gcd(from, to);
        (i128::from(amount).checked_mul(from / common)? / (to / common)).try_into().ok()
    }
}

/// A unit's size in units of `p`, the smallest.
fn unit_size(unit: &str) -> Option<i128> {
    const DECIMAL: [&str; 10] = ["p", "n", "u", "m", "", "k", "M", "G", "T", "P"];
    const BINARY: [&str; 6] = ["", "Ki", "Mi", "Gi", "Ti", "Pi"];
    let power = |units: &[&str]| units.iter().position(|known| *known == unit).map(|at| at as u32);
    let decimal = power(&DECIMAL).map(|power| 1000_i128.pow(power));
    decimal.or_else(|| power(&BINARY).map(|power| 1024_i128.pow(power) * 1000_i128.pow(4)))
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_and_binary_units_differ() {
        assert_eq!(ResourceTypes::convert(10, "Gi", "Mi"), Some(10240));
        assert_eq!(ResourceTypes::convert(10, "G", "Mi"), Some(9536));
        assert_eq!(ResourceTypes::convert(10, "GB", "Mi"), None);
        assert_eq!(ResourceTypes::convert(i64::MAX, "Pi", "p"), None);
    }
}
