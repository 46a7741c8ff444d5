//! The memory that an attempt's asks and blacklist take.

use heddle_policy::Name;
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::request::{ANY, SchedulerRequest};

use crate::context::Charge;

/// What the scheduler keeps for an ask or a blacklisted place, beside its name.
const ENTRY_BYTES: usize = 128;
/// Any application may take this much, so that no other's asks can starve it.
const FREE_BYTES: usize = 16 << 10;
/// No host or rack has a longer name.
const MAX_PLACE_BYTES: usize = 1024;

pub(crate) struct AskMemory {
    charge: Charge,
    entries: usize,
    longest_place: usize,
}

impl AskMemory {
    pub(crate) fn new(charge: Charge) -> Self {
        Self { charge, entries: 0, longest_place: 0 }
    }

    /// Makes room for all that `scheduler_request` may add. Withdrawing asks needs none.
    pub(crate) fn admit(&mut self, scheduler_request: &SchedulerRequest) -> Result<(), CallError> {
        let asks = scheduler_request.asks.iter().filter(|ask| ask.count > 0 || &*ask.location != ANY);
        let places = asks.map(|ask| &ask.location).chain(&scheduler_request.blacklist_additions);
        let (added, longest) = places
            .fold((0, self.longest_place), |(count, longest), it: &Name| (count + 1, longest.max(it.len())));
        if longest > MAX_PLACE_BYTES {
            let why = format!("A host's or rack's name has at most {MAX_PLACE_BYTES} bytes.");
            return Err(ErrorKind::InvalidAsk.because(why));
        }
        if added > 0 {
            self.charge.raise(bytes(self.entries + added, longest), ErrorKind::InvalidAsk)?;
            self.longest_place = longest;
        }
        Ok(())
    }

    /// After the scheduler's answer. `None` if the call changed nothing.
    pub(crate) fn update(&mut self, entries: Option<usize>) {
        self.entries = entries.unwrap_or(self.entries);
        self.charge.set(bytes(self.entries, self.longest_place));
    }
}

fn bytes(entries: usize, longest_place: usize) -> usize {
    (entries * (ENTRY_BYTES + longest_place)).saturating_sub(FREE_BYTES)
}
