//! Taking up new settings for the queues: from the files, and from changes made through `scheduler-conf`.

use std::sync::Arc;

use heddle_actors::cluster::ErrorKind;
use heddle_actors::journal::ConfEdits;
use heddle_conf::{Finding, Loaded, Source, last_valid};
use heddle_policy::Name;
use heddle_policy::config::keys;
use tokio::sync::OwnedMutexGuard;

use crate::authorization::Admin;
use crate::error::Error;
use crate::service::{Service, blocking};

/// While it is held the settings in force stay as they are, so that a change can be worked out from them.
pub(crate) struct RefreshLock {
    service: Arc<Service>,
    _held: OwnedMutexGuard<()>,
}

/// Who changed the settings, and by what means.
pub(crate) struct Author {
    pub user: Option<Name>,
    pub how: &'static str,
}

impl Author {
    pub(crate) fn admin(admin: &Admin, how: &'static str) -> Self {
        Self { user: Some(admin.name.clone()), how }
    }
}

impl Service {
    /// Reads the files again. Changes made through `scheduler-conf` stay on top of them.
    pub async fn refresh_queues(self: &Arc<Self>, admin: &Admin) -> Result<(), Error> {
        self.reload(Author::admin(admin, "refresh")).await
    }

    /// As in Hadoop, it is refused while `hadoop-policy.xml` is not in force.
    pub async fn refresh_service_acls(self: &Arc<Self>, admin: &Admin) -> Result<(), Error> {
        if self.loaded().server.security.service_acls.is_none() {
            return Err(ErrorKind::WrongState
                .because("Service Authorization (hadoop.security.authorization) not enabled.")
                .into());
        }
        self.refresh_queues(admin).await
    }

    pub(crate) async fn reload(self: &Arc<Self>, author: Author) -> Result<(), Error> {
        let lock = self.lock_for_refresh().await;
        let outcome = lock.refresh(self.source().capacity_edits, author).await;
        outcome.map_err(|mut error| {
            if let (Error::Configuration(report), false) = (&mut error, self.loaded().conf_changes.is_empty()) {
                let message = "Changes made through scheduler-conf apply on top of the files. \
                               `heddle rmadmin -listConfChanges` shows them, and `-dropConfChanges` drops them.";
                report.errors.push(Finding { message: message.into(), ..Finding::default() });
            }
            error
        })
    }

    pub(crate) async fn lock_for_refresh(self: &Arc<Self>) -> RefreshLock {
        RefreshLock { service: self.clone(), _held: self.refreshing.clone().lock_owned().await }
    }

    /// Tells the history which settings are in force.
    pub(crate) fn note_settings(&self, Author { user, how }: Author) {
        let Some(history) = &self.history else { return };
        let loaded = self.loaded();
        let own = loaded
            .properties
            .starting_with(keys::CAPACITY)
            .filter(|_| loaded.scheduler.as_capacity().is_some());
        let file = loaded.allocation_text.as_deref().map(|text| ("", text));
        history.note_conf(
            user,
            how,
            own.chain(file).map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        );
    }

    async fn apply(&self, source: Source) -> Result<(), Error> {
        let cluster = self.actors();
        let loaded =
            read_files(source.clone()).await.inspect_err(|why| cluster.refresh_refused(why.to_string()))?;
        let (old, config) = (self.source().capacity_edits, loaded.scheduler.clone());
        let outcome = match old == source.capacity_edits {
            true => cluster.refresh_queues(config).await,
            false => cluster.change_queues(config, old, source.capacity_edits.clone()).await,
        };
        outcome?.map_err(|faults| Error::Configuration(faults.into()))?;
        log_warnings(&loaded);
        self.loaded.store(Arc::new(loaded));
        self.source.store(Arc::new(source));
        self.share_queue_settings().await;
        Ok(())
    }
}

impl RefreshLock {
    /// Reads the files again, with `edits` on top. A refused refresh changes nothing, and one whose caller hangs
    /// up goes on to its end.
    pub(crate) async fn refresh(self, edits: ConfEdits, author: Author) -> Result<(), Error> {
        let refresh = tokio::spawn(async move {
            let Self { service, _held } = self;
            let is_of_files_alone = edits == service.source().capacity_edits;
            let outcome = service.apply(Source { capacity_edits: edits, ..service.source() }).await;
            match outcome.as_ref().err() {
                Some(_) if !is_of_files_alone => service.meters.count_refused_change(),
                refusal => {
                    service.meters.count_refresh(service.cluster.wall(), refusal.map(ToString::to_string))
                }
            }
            match &outcome {
                Ok(()) => {
                    service.note_settings(author);
                    tracing::info!("queues refreshed")
                }
                Err(why) => tracing::error!("the refresh was refused: {why}"),
            }
            outcome
        });
        refresh.await.map_err(|_| ErrorKind::Stopping.because("The server is shutting down."))?
    }
}

pub(crate) async fn read_files(source: Source) -> Result<Loaded, Error> {
    blocking(move || last_valid::load(&source)).await?.map_err(Error::Configuration)
}

pub fn log_warnings(loaded: &Loaded) {
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    if let [first, others @ ..] = &loaded.conf_changes[..] {
        tracing::warn!(
            first = ?first.key,
            others = others.len(),
            "changes made through scheduler-conf take the place of the files' values: see `heddle rmadmin -listConfChanges`"
        );
    }
}
