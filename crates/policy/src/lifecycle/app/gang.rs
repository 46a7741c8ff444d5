//! An application's side of a gang: its AM gets every member in one reply, or the application times out.
//!
//! The members are granted together, but the news of each comes through its own node.

use std::sync::Arc;

use super::{AllocateRequest, App, AppWorld};
use crate::container::Container;
use crate::gang::{GangAsk, GangWish, Muster};
use crate::lifecycle::NEVER;
use crate::request::Wishes;
use crate::{ContainerId, Millis};

/// Within one attempt.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Gang {
    /// The scheduler has been told nothing.
    #[default]
    Unasked,
    Awaited {
        muster: Muster,
        timeout: Millis,
        deadline: Millis,
    },
    /// Delivered or withdrawn.
    Settled,
}

impl App {
    fn tagged_gang(&self) -> Option<GangAsk> {
        GangAsk::from_tags(&self.record.details.tags).ok().flatten()
    }

    /// The containers besides its AM that the AM knows of.
    fn tasks_in_hand(&self) -> u32 {
        self.holdings.select(|held| held.is_fetched() && !held.container.is_am).len() as u32
    }

    /// What to tell the scheduler of an allocate call's gang. A tag stands for one on the attempt's first asks,
    /// unless the gang has run already: before a restart of the server, or in an attempt whose tasks were kept.
    pub(super) fn gang_wish(&self, request: &mut AllocateRequest, wishes: &Wishes) -> Option<GangWish> {
        match (request.gang, self.master.gang) {
            (Some(GangAsk { members: Some(0), .. }), _) => Some(GangWish::Keep(0)),
            (_, Gang::Awaited { .. }) | (None, Gang::Settled) => None,
            (Some(ask), _) => Some(GangWish::Gather(ask.members)),
            (None, Gang::Unasked) => {
                if let Some(size) = self.record.attempt().gang_size {
                    return Some(GangWish::Keep(size));
                }
                let ask = wishes.asks.iter().any(|ask| ask.count > 0).then(|| self.tagged_gang())??;
                request.gang = Some(ask);
                Some(match self.tasks_in_hand() {
                    0 => GangWish::Gather(ask.members),
                    kept => GangWish::Keep(ask.members.unwrap_or(kept)),
                })
            }
        }
    }

    /// Notes what the scheduler made of the wish in `request`.
    pub(super) fn follow_gang(
        &mut self,
        request: &AllocateRequest,
        muster: Option<Muster>,
        world: &impl AppWorld,
    ) {
        if let Some((muster, ask)) = muster.zip(request.gang) {
            let timeout = ask.timeout(&world.view().config.gangs);
            self.master.gang =
                Gang::Awaited { muster, timeout, deadline: world.now().saturating_add(timeout) };
        } else if let Some(GangWish::Keep(size)) = request.wishes.gang {
            self.settle_gang(size);
        }
    }

    fn settle_gang(&mut self, size: u32) {
        self.master.gang = Gang::Settled;
        if self.record.attempt().gang_size != Some(size) {
            self.change_attempt().gang_size = Some(size);
        }
    }

    /// The members that are awaited, unless they have all arrived.
    fn review_gang(&mut self) -> Option<Muster> {
        let Gang::Awaited { muster, .. } = self.master.gang else { return None };
        if self.holdings.unfetched().filter(|id| id.number > muster.after).count() < muster.members as usize {
            return Some(muster);
        }
        self.settle_gang(muster.members);
        None
    }

    /// The containers that are new to the AM, without the members of a gang that is not yet whole.
    pub(super) fn fetch(&mut self, now: Millis) -> Vec<Arc<Container>> {
        let awaited = self.review_gang();
        self.holdings.fetch(now, |id: ContainerId| awaited.is_some_and(|muster| id.number > muster.after))
    }

    pub(super) fn gang_deadline(&self) -> Millis {
        match self.master.gang {
            Gang::Awaited { deadline, .. } if !self.record.state.is_final() => deadline,
            _ => NEVER,
        }
    }

    /// Kills the application unless its gang has arrived after all.
    pub(super) fn time_gang_out(&mut self, world: &mut impl AppWorld) {
        let (Gang::Awaited { timeout, .. }, Some(muster)) = (self.master.gang, self.review_gang()) else {
            return;
        };
        let why = format!(
            "Application is killed because its gang of {} containers did not start within {} s. {}",
            muster.members,
            timeout / 1000,
            self.record.diagnostics(&world.view())
        );
        self.kill(why.trim_end(), world);
    }
}
