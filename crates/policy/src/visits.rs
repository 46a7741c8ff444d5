//! Counts the apps, keys and queues that the rules look at, so that tests can bound the work without timing it.

#[cfg(test)]
thread_local! {
    static VISITS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Does nothing outside this crate's tests.
#[inline]
pub(crate) fn count() {
    #[cfg(test)]
    VISITS.set(VISITS.get() + 1);
}

#[cfg(test)]
pub(crate) fn during(work: impl FnOnce()) -> usize {
    let before = VISITS.get();
    work();
    VISITS.get() - before
}
