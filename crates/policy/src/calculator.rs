//! Hadoop's two ways to compare and round amounts.

use std::cmp::Ordering;

use crate::Resources;
use crate::resources::{MAX_KINDS, MEMORY};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Calculator {
    /// Looks at memory alone, and rewrites vcores to 1 whenever it rounds.
    #[default]
    Memory,
    /// Judges an amount by its largest share of the cluster.
    Dominant,
}

#[inline]
fn up(amount: i64, step: i64) -> i64 {
    if step <= 0 { amount } else { amount.saturating_add(step - 1) / step * step }
}

#[inline]
fn down(amount: i64, step: i64) -> i64 {
    if step <= 0 { amount } else { amount / step * step }
}

/// Division in which 0 / 0 is 0.
#[inline]
fn quotient(amount: i64, of: i64) -> f32 {
    if amount == 0 { 0.0 } else { amount as f32 / of as f32 }
}

impl Calculator {
    /// Applies `rule` to each resource that counts. Every rule here leaves zero alone.
    #[inline]
    fn each(self, mut amounts: Resources, rule: impl Fn(i64, usize) -> i64) -> Resources {
        match self {
            Self::Memory => {
                let mb = rule(amounts.mb(), MEMORY);
                Resources::new(mb, i64::from(mb > 0))
            }
            Self::Dominant => {
                for kind in 0..MAX_KINDS {
                    if amounts[kind] != 0 {
                        amounts[kind] = rule(amounts[kind], kind);
                    }
                }
                amounts
            }
        }
    }

    #[inline]
    pub fn fits(self, amount: &Resources, room: &Resources) -> bool {
        match self {
            Self::Memory => amount.mb() <= room.mb(),
            Self::Dominant => amount.fits_in(room),
        }
    }

    /// Whether a container fits a node's free space, which a resize can leave negative in a resource
    /// that the container does not use.
    #[inline]
    pub(crate) fn fits_once(self, size: &Resources, free: &Resources) -> bool {
        match self {
            Self::Memory => size.mb() <= free.mb(),
            Self::Dominant => (0..MAX_KINDS).all(|kind| size[kind] == 0 || size[kind] <= free[kind]),
        }
    }

    /// An amount as a lower bound on free space: a resource that does not count sets none.
    pub fn counted(self, amount: Resources) -> Resources {
        match self {
            Self::Memory => Resources::LOWEST.with(MEMORY, amount.mb()),
            Self::Dominant => amount.map(|amount| if amount == 0 { i64::MIN } else { amount }),
        }
    }

    #[inline]
    pub(crate) fn any_positive(self, amount: &Resources) -> bool {
        match self {
            Self::Memory => amount.mb() > 0,
            Self::Dominant => amount.any_positive(),
        }
    }

    /// The largest ratio among the resources that count.
    #[inline]
    pub fn ratio(self, amount: &Resources, of: &Resources) -> f32 {
        match self {
            Self::Memory => quotient(amount.mb(), of.mb()),
            Self::Dominant => (0..MAX_KINDS).map(|kind| quotient(amount[kind], of[kind])).fold(0.0, f32::max),
        }
    }

    #[inline]
    pub fn round_up(self, amount: Resources, step: &Resources) -> Resources {
        self.each(amount, |amount, kind| up(amount, step[kind]))
    }

    #[inline]
    pub(crate) fn round_down(self, amount: Resources, step: &Resources) -> Resources {
        self.each(amount, |amount, kind| down(amount, step[kind]))
    }

    #[inline]
    pub(crate) fn mul_up(self, amount: Resources, by: f32, step: &Resources) -> Resources {
        self.each(amount, |amount, kind| {
            let product = amount as f64 * f64::from(by);
            let whole = match self {
                Self::Memory => (product + 0.5) as i64,
                Self::Dominant => (product as f32).ceil() as i64,
            };
            up(whole, step[kind])
        })
    }

    #[inline]
    pub(crate) fn mul_down(self, amount: Resources, by: f32, step: &Resources) -> Resources {
        self.each(amount, |amount, kind| down((amount as f64 * f64::from(by)) as i64, step[kind]))
    }

    /// Each amount multiplied and truncated, then divided by a whole number and rounded up.
    #[inline]
    pub(crate) fn fraction_up(self, amount: Resources, numerator: f32, denominator: i64) -> Resources {
        self.each(amount, |amount, _| {
            up((amount as f64 * f64::from(numerator)) as i64, denominator) / denominator
        })
    }

    /// Division by zero gives zero.
    #[inline]
    pub fn div_ceil(self, amount: Resources, by: f32) -> Resources {
        self.each(amount, |amount, _| if by == 0.0 { 0 } else { (amount as f32 / by).ceil() as i64 })
    }

    /// The size that a request gets: at least `minimum`, a multiple of `step`, at most `maximum`.
    pub(crate) fn normalise(
        self,
        asked: Resources,
        minimum: &Resources,
        maximum: &Resources,
        step: &Resources,
    ) -> Resources {
        self.each(asked.max_each(*minimum), |amount, kind| up(amount, step[kind]).min(maximum[kind]))
    }

    #[inline]
    pub fn on(self, cluster: &Resources) -> Scale<'_> {
        Scale { calculator: self, cluster }
    }
}

/// A calculator with the total that shares are measured against.
#[derive(Clone, Copy, Debug)]
pub struct Scale<'a> {
    pub calculator: Calculator,
    pub cluster: &'a Resources,
}

impl Scale<'_> {
    /// Shares of the resources that the cluster has, largest first.
    fn shares(&self, amount: &Resources) -> [f64; MAX_KINDS] {
        let mut shares = [f64::NEG_INFINITY; MAX_KINDS];
        for (known, kind) in (0..MAX_KINDS).filter(|&kind| self.cluster[kind] != 0).enumerate() {
            let share = amount[kind] as f64 / self.cluster[kind] as f64;
            let mut at = known;
            while at > 0 && shares[at - 1] < share {
                shares[at] = shares[at - 1];
                at -= 1;
            }
            shares[at] = share;
        }
        shares
    }

    pub(crate) fn dominant_share(&self, amount: &Resources) -> f64 {
        self.shares(amount)[0].max(0.0)
    }

    fn compare_dominant(&self, left: &Resources, right: &Resources) -> Ordering {
        if self.cluster.is_none() {
            return (!left.fits_in(right)).cmp(&!right.fits_in(left));
        }
        self.shares(left).partial_cmp(&self.shares(right)).unwrap_or(Ordering::Equal)
    }

    #[inline]
    pub fn compare(&self, left: &Resources, right: &Resources) -> Ordering {
        match self.calculator {
            Calculator::Memory => left.mb().cmp(&right.mb()),
            Calculator::Dominant => self.compare_dominant(left, right),
        }
    }

    /// Compares dominant shares alone, with no regard for the other resources.
    #[inline]
    pub(crate) fn compare_largest(&self, left: &Resources, right: &Resources) -> Ordering {
        match self.calculator {
            Calculator::Memory => left.mb().cmp(&right.mb()),
            Calculator::Dominant => self.dominant_share(left).total_cmp(&self.dominant_share(right)),
        }
    }

    #[inline]
    pub(crate) fn less(&self, left: &Resources, right: &Resources) -> bool {
        self.compare(left, right).is_lt()
    }

    #[inline]
    pub(crate) fn greater(&self, left: &Resources, right: &Resources) -> bool {
        self.compare(left, right).is_gt()
    }

    /// One whole operand, the left on a tie.
    #[inline]
    pub fn min(&self, left: Resources, right: Resources) -> Resources {
        if self.greater(&left, &right) { right } else { left }
    }

    /// One whole operand, the left on a tie.
    #[inline]
    pub fn max(&self, left: Resources, right: Resources) -> Resources {
        if self.less(&left, &right) { right } else { left }
    }

    /// The ratio of two dominant shares.
    #[inline]
    pub fn divide(&self, amount: &Resources, by: &Resources) -> f32 {
        match self.calculator {
            Calculator::Memory => quotient(amount.mb(), by.mb()),
            Calculator::Dominant => match self.dominant_share(amount) {
                0.0 => 0.0,
                share => (share / self.dominant_share(by)) as f32,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Resources = Resources::new(1024, 1);

    #[test]
    fn a_fraction_is_a_32_bit_float_so_seventy_percent_falls_one_short() {
        assert_eq!(Resources::new(102_400, 0).scaled(f64::from(0.7_f32)).mb(), 71_679);
    }

    #[test]
    fn the_memory_calculator_rewrites_vcores_and_the_dominant_one_keeps_them() {
        let (asked, largest) = (Resources::new(1500, 4), Resources::new(8192, 4));
        assert_eq!(Calculator::Memory.normalise(asked, &STEP, &largest, &STEP), Resources::new(2048, 1));
        assert_eq!(Calculator::Dominant.normalise(asked, &STEP, &largest, &STEP), Resources::new(2048, 4));
    }

    #[test]
    fn equal_dominant_shares_are_told_apart_by_the_next_resource() {
        let cluster = Resources::new(10_240, 10);
        let scale = Calculator::Dominant.on(&cluster);
        let (wide, tall) = (Resources::new(1024, 5), Resources::new(5120, 2));
        assert!(scale.less(&wide, &tall));
        assert!(scale.compare_largest(&wide, &tall).is_eq());
        assert_eq!(scale.max(wide, tall), tall);
    }
}
