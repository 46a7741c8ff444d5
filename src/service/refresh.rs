//! Taking up new settings for the queues: from the files, and from changes made through `scheduler-conf`.

use std::sync::Arc;

use heddle_actors::cluster::CallError;
use heddle_actors::journal::ConfEdits;
use tokio::sync::OwnedMutexGuard;

use super::{Service, log_warnings, read, refusal, report_of};
use crate::config::{Finding, Report, Source};

#[derive(Debug, thiserror::Error)]
pub enum RefreshError {
    #[error("{0}")]
    Invalid(Report),
    #[error(transparent)]
    Cluster(#[from] CallError),
}

/// While it is held the settings in force stay as they are, so that a change can be worked out from them.
pub struct RefreshTurn {
    service: Arc<Service>,
    _held: OwnedMutexGuard<()>,
}

impl Service {
    pub async fn turn_to_refresh(self: &Arc<Self>) -> RefreshTurn {
        RefreshTurn { service: self.clone(), _held: self.refreshing.clone().lock_owned().await }
    }

    /// Reads the files again. Changes made through `scheduler-conf` stay on top of them.
    pub async fn refresh_queues(self: &Arc<Self>) -> Result<(), RefreshError> {
        let turn = self.turn_to_refresh().await;
        let outcome = turn.refresh(self.source().capacity_edits).await;
        outcome.map_err(|mut error| {
            if let (RefreshError::Invalid(report), false) = (&mut error, self.loaded().conf_changes.is_empty()) {
                let message = "Changes made through scheduler-conf apply on top of the files. \
                               `heddle rmadmin -listConfChanges` shows them, and `-dropConfChanges` drops them.";
                report.errors.push(Finding { message: message.into(), ..Finding::default() });
            }
            error
        })
    }

    async fn take_up(&self, source: Source) -> Result<(), RefreshError> {
        let loaded = read(source.clone()).await.map_err(RefreshError::Invalid);
        let loaded = loaded.inspect_err(|why| self.cluster.refresh_refused(why.to_string()))?;
        let (old, config) = (self.source().capacity_edits, loaded.scheduler.clone());
        let outcome = match old == source.capacity_edits {
            true => self.cluster.refresh_queues(config).await,
            false => self.cluster.change_queues(config, old, source.capacity_edits.clone()).await,
        };
        outcome?.map_err(|faults| RefreshError::Invalid(report_of(faults)))?;
        log_warnings(&loaded);
        self.loaded.store(Arc::new(loaded));
        self.source.store(Arc::new(source));
        Ok(())
    }
}

impl RefreshTurn {
    /// Reads the files again, with `edits` on top. A refused refresh changes nothing, and one whose caller hangs
    /// up goes on to its end.
    pub async fn refresh(self, edits: ConfEdits) -> Result<(), RefreshError> {
        let refresh = tokio::spawn(async move {
            let Self { service, _held } = self;
            let outcome = service.take_up(Source { capacity_edits: edits, ..service.source() }).await;
            service
                .meters
                .count_refresh(service.cluster.wall(), outcome.as_ref().err().map(ToString::to_string));
            match &outcome {
                Ok(()) => tracing::info!("queues refreshed"),
                Err(why) => tracing::error!("the refresh was refused: {why}"),
            }
            outcome
        });
        refresh.await.map_err(|cause| RefreshError::Invalid(refusal([(None, cause.to_string())])))?
    }
}
