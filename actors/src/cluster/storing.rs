//! A change is stored before it takes effect, and only a leader hands anything out.

use heddle_policy::lifecycle::ErrorKind;

use super::Cluster;
use crate::journal::Change;
use crate::messages::{CallResult, call};

impl Cluster {
    /// Refuses a change up front while the store is failing.
    pub fn require_store(&self) -> CallResult<()> {
        self.shared.require_store()
    }

    /// Returns once every change so far is on disk.
    pub async fn stored(&self) -> CallResult<()> {
        let Some(journal) = &self.shared.journal else { return Ok(()) };
        let outcome = call(|reply| journal.sync(Box::new(move |outcome| drop(reply.send(outcome))))).await?;
        outcome.map_err(ErrorKind::unsaved)
    }

    /// Waits for the store unless it is failing.
    pub(super) async fn stored_if_possible(&self) {
        if let Some(journal) = &self.shared.journal {
            let _ = call(|reply| journal.sync_soon(Box::new(move |_| reply.send(()).unwrap_or(())))).await;
        }
    }

    /// Stores `new`. If that fails it may have been written all the same, so `old` is written over it.
    pub(super) async fn store_in_place_of(&self, old: Change, new: Change) -> CallResult<()> {
        let Some(journal) = &self.shared.journal else { return Ok(()) };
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
        let (turn, change) = (self.own.admin_turn.clone().lock_owned().await, change(self.clone()));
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
        match &self.shared.journal {
            Some(journal) if !journal.is_leading() => {
                Err(ErrorKind::Standby.because("This server no longer leads."))
            }
            _ => Ok(()),
        }
    }
}
