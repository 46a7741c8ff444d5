//! The calls of one connection that have yet to be answered.

use std::task::{Context, Poll};

use futures_util::future::{LocalBoxFuture, OptionFuture, join};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::call::Reply;

type Work = LocalBoxFuture<'static, Reply>;

/// Nodes and AMs make one call at a time, which needs no set with a waker for each member.
#[derive(Default)]
pub struct Pending {
    /// It came while there was no other, so calls still begin in their order.
    lone: Option<Work>,
    others: FuturesUnordered<Work>,
}

impl Pending {
    pub fn len(&self) -> usize {
        usize::from(self.lone.is_some()) + self.others.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lone.is_none() && self.others.is_empty()
    }

    pub fn push(&mut self, work: Work) {
        if self.is_empty() { self.lone = Some(work) } else { self.others.push(work) }
    }

    /// With nothing to give, it wakes the task when there is.
    pub fn next_ready(&mut self, cx: &mut Context<'_>) -> Option<Reply> {
        if let Some(Poll::Ready(reply)) = self.lone.as_mut().map(|work| work.poll_unpin(cx)) {
            self.lone = None;
            return Some(reply);
        }
        match (!self.others.is_empty()).then(|| self.others.poll_next_unpin(cx))? {
            Poll::Ready(reply) => reply,
            Poll::Pending => None,
        }
    }

    /// Runs every call to its end, for a client that has gone.
    pub async fn finish(self) {
        join(OptionFuture::from(self.lone), self.others.count()).await;
    }
}
