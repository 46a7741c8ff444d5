//! A change is stored before it takes effect, and only a leader hands anything out.

use super::shared::Shared;
use super::{CallResult, Cluster, ErrorKind, call};
use crate::journal::Change;

impl Shared {
    pub fn require_store(&self) -> CallResult<()> {
        let fault = self.journal.as_ref().and_then(|journal| journal.fault());
        fault.map_or(Ok(()), |why| Err(ErrorKind::Unsaved.because(format!("No change is taken now: {why}"))))
    }
}

impl Cluster {
    /// Refuses a change up front while the store is failing.
    pub fn require_store(&self) -> CallResult<()> {
        self.0.require_store()
    }

    /// Returns once every change so far is on disk.
    pub async fn stored(&self) -> CallResult<()> {
        let Some(journal) = &self.0.journal else { return Ok(()) };
        let outcome = call(|reply| journal.sync(Box::new(move |outcome| drop(reply.send(outcome))))).await?;
        outcome.map_err(|why| ErrorKind::unsaved(&why))
    }

    /// Waits for the store unless it is failing, in which case running work goes on without it.
    pub(super) async fn stored_if_possible(&self) {
        if let Some(journal) = &self.0.journal {
            let _ = call(|reply| journal.sync_soon(Box::new(move |_| reply.send(()).unwrap_or(())))).await;
        }
    }

    /// Stores `new`. If that fails it may have been written all the same, so `old` is written over it.
    pub(super) async fn store_in_place_of(&self, old: Change, new: Change) -> CallResult<()> {
        let Some(journal) = &self.0.journal else { return Ok(()) };
        self.require_store()?;
        journal.check(&new)?;
        journal.write(new);
        self.stored().await.inspect_err(|_| journal.write(old))
    }

    /// Runs an administrator's change after all earlier ones, and to its end even if its caller hangs up.
    pub(super) async fn in_turn<T, F>(&self, change: impl FnOnce(Self) -> F) -> CallResult<T>
    where
        T: Send + 'static,
        F: Future<Output = CallResult<T>> + Send + 'static,
    {
        let (turn, change) = (self.0.admin_turn.clone().lock_owned().await, change(self.clone()));
        call(|reply| {
            tokio::spawn(async move {
                let outcome = change.await;
                drop(turn);
                drop(reply.send(outcome));
            });
        })
        .await?
    }

    /// Checked last of all before a grant or an order goes out.
    #[inline]
    pub fn require_leading(&self) -> CallResult<()> {
        match &self.0.journal {
            Some(journal) if !journal.is_leading() => {
                Err(ErrorKind::Standby.because("This server no longer leads."))
            }
            _ => Ok(()),
        }
    }
}
