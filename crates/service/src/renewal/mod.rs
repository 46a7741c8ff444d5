//! Keeps applications' delegation tokens good until their logs are uploaded. It runs only under Kerberos, and no
//! scheduling waits for it.

mod calls;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::try_join_all;
use heddle_actors::cluster::{CallResult, ErrorKind, Launch, Submission};
use heddle_convert::Wired;
use heddle_policy::{AppId, Millis, Name};
use heddle_wire::messages::{self as pb, LogAggregationStatus};
use heddle_wire::{Malformed, Message};

use crate::app_tokens::{Failure, HolderId, Progress, Renewable, Renewals, Work};
use crate::nodes::AuthorizedNode;
use crate::service::Service;

const TICK: Duration = Duration::from_millis(500);
const MAX_TOKENS_PER_APP: usize = 1000;
const SUBMISSION_TIMEOUT: Duration = Duration::from_secs(50);

pub struct RenewalFigures {
    pub tokens: usize,
    pub apps_with_faults: usize,
    pub succeeded: u64,
    pub failed: u64,
}

/// `None` for a token that nobody renews.
fn renewable(
    token: &pb::Token,
    user: &Name,
    settings: &Arc<BTreeMap<String, String>>,
) -> Option<Result<Renewable, Malformed>> {
    let read = |identifier: pb::YarnDelegationTokenIdentifier| {
        let (issued, last_day) =
            (identifier.issue_date.max(0) as Millis, identifier.max_date.max(0) as Millis);
        (!identifier.renewer.is_empty()).then(|| Renewable {
            token: token.clone(),
            issued,
            last_day,
            user: user.clone(),
            settings: settings.clone(),
        })
    };
    token.delegation()?.map(read).transpose()
}

impl Service {
    /// Renews a submission's tokens once, and refuses it if that fails.
    pub(crate) async fn watch_tokens(
        self: &Arc<Self>,
        submission: &Submission,
    ) -> CallResult<Option<HolderId>> {
        // A submission that is repeated does nothing.
        if !self.security.uses_kerberos() || self.cluster.app(submission.id).is_some() {
            return Ok(None);
        }
        let Some(id) = self.hold_tokens(submission.id, &submission.owner.user, &submission.launch)? else {
            return Ok(None);
        };
        let work = self.renewals.schedule.lock().first_work(id, self.cluster.wall());
        // Each goes on to its end, since the schedule waits for its outcome.
        let calls = try_join_all(work.into_iter().map(|work| {
            let call = tokio::spawn(self.clone().carry_out(work));
            async { call.await.unwrap_or(Ok(())) }
        }));
        let late = |_| Err(format!("Failed to renew token: no answer came in {SUBMISSION_TIMEOUT:?}"));
        let outcome = tokio::time::timeout(SUBMISSION_TIMEOUT, calls).await.unwrap_or_else(late);
        outcome
            .map(|_| Some(id))
            .map_err(|why| ErrorKind::Invalid.because(why))
            .inspect_err(|_| self.renewals.forget(id))
    }

    /// For an application that the store has kept. A token that cannot be renewed does not end it.
    pub(crate) fn recover_tokens(&self, app: AppId, user: &Name, launch: &Launch) {
        if let Some(Err(why)) = self.security.uses_kerberos().then(|| self.hold_tokens(app, user, launch)) {
            tracing::warn!(%app, "its tokens are not renewed: {why}");
        }
    }

    fn hold_tokens(&self, app: AppId, user: &Name, launch: &Launch) -> CallResult<Option<HolderId>> {
        let unreadable = |why: Malformed| {
            ErrorKind::Invalid.because(format!("The submitted tokens cannot be read: {why}"))
        };
        let (loaded, context) = (
            self.loaded(),
            pb::ContainerLaunchContext::decode(&*launch.context).map_err(|why| unreadable(why.into()))?,
        );
        let delegation = &loaded.server.delegation;
        let (credentials, settings) = (
            context.credentials().map_err(unreadable)?,
            Arc::new(context.token_settings(delegation.max_settings_bytes).map_err(unreadable)?),
        );
        let tokens = credentials
            .all_tokens()
            .filter_map(|token| renewable(token, user, &settings))
            .collect::<Result<Vec<_>, _>>()
            .map_err(unreadable)?;
        if tokens.len() > MAX_TOKENS_PER_APP {
            return Err(ErrorKind::Invalid.because(format!(
                "An application may have {MAX_TOKENS_PER_APP} tokens that need renewing."
            )));
        }
        let (cancels, ahead) = (
            delegation.always_cancels || !launch.keeps_tokens,
            delegation.is_proxy_user.then_some(delegation.replaces_before),
        );
        let is_needed = !tokens.is_empty() || ahead.is_some();
        Ok(is_needed.then(|| {
            self.renewals.schedule.lock().add(
                (app, user.clone()),
                tokens,
                cancels,
                ahead,
                self.cluster.wall(),
            )
        }))
    }

    /// It returns at once without Kerberos, and otherwise never.
    pub async fn renew_tokens(self: Arc<Self>) {
        while self.security.uses_kerberos() {
            if self.cluster.require_leading().is_ok() {
                let (progress, linger) = (
                    |app, user: &str| self.progress_of(app, user),
                    self.loaded().server.lifecycle.node_expiry,
                );
                let work = self.renewals.schedule.lock().due_work(progress, linger, self.cluster.wall());
                work.into_iter().for_each(|work| drop(tokio::spawn(self.clone().carry_out(work))));
            }
            tokio::time::sleep(TICK).await;
        }
    }

    fn progress_of(&self, app: AppId, user: &str) -> Progress {
        match self.cluster.app(app).filter(|app| **app.user() == *user) {
            None => Progress::Unknown,
            // An AM clears its staging folder after it has unregistered.
            Some(app) if !app.state.is_final() || !app.attempt().state.is_final() => Progress::Live,
            Some(app) => match self.log_aggregation_status(&app) {
                LogAggregationStatus::Disabled | LogAggregationStatus::Succeeded => Progress::Done,
                _ => Progress::UploadingLogs,
            },
        }
    }

    /// It fails if a submission should.
    async fn carry_out(self: Arc<Self>, work: Work) -> Result<(), String> {
        let Renewals { schedule, system_credentials, succeeded, failed, .. } = &self.renewals;
        let count = |is_ok| _ = if is_ok { succeeded } else { failed }.fetch_add(1, Ordering::Relaxed);
        match work {
            Work::Renew(token) => {
                let outcome = self.renew_at_issuer(&token).await;
                schedule.lock().renewed(&token, &outcome, self.cluster.wall());
                count(outcome.is_ok());
                if let Err(Failure::Other(why)) = outcome {
                    tracing::warn!(user = %token.user, "cannot renew the {}: {why}", token.name());
                    return Err(format!("Failed to renew token: the {}: {why}", token.name()));
                }
            }
            Work::Cancel(token) => {
                if let Err(why) = self.cancel_at_issuer(&token).await {
                    tracing::warn!(user = %token.user, "cannot cancel the {}, which is left to expire: {why}", token.name());
                }
            }
            Work::Fetch(id, user) => {
                let outcome =
                    self.fetch_tokens_for(&user).await.map_err(|why| format!("{:.1000}", why.to_string()));
                let outcome = outcome
                    .inspect_err(|why| tracing::warn!(%user, app = %id.0, "cannot fetch HDFS tokens: {why}"));
                let (tokens, now) = (outcome.clone().unwrap_or_default(), self.cluster.wall());
                let read = |all: Vec<_>| {
                    all.iter().filter_map(|token| renewable(token, &user, &Arc::default())?.ok()).collect()
                };
                count(outcome.is_ok());
                let mut schedule = schedule.lock();
                if schedule.fetched(
                    id,
                    outcome.map(read),
                    self.loaded().server.delegation.replaces_before,
                    now,
                ) && !tokens.is_empty()
                {
                    system_credentials.put(id.0, &tokens.into_iter().collect(), now);
                }
            }
            Work::Withdraw(app) => system_credentials.withdraw(app),
        }
        Ok(())
    }

    /// The node has yet to upload these applications' logs.
    #[inline]
    pub fn keep_tokens_alive(&self, _: &AuthorizedNode, apps: &[pb::ApplicationId]) {
        if !apps.is_empty() {
            let until = self.cluster.wall().saturating_add(self.loaded().server.lifecycle.node_expiry);
            let mut schedule = self.renewals.schedule.lock();
            apps.iter().for_each(|&app| schedule.keep_alive(AppId::from_wire(app), until));
        }
    }

    /// The tokens that the server has fetched, for a node that has not got the latest.
    #[inline]
    pub fn system_credentials(
        &self,
        _: &AuthorizedNode,
        known: Option<i64>,
    ) -> (Option<i64>, Vec<pb::SystemCredentialsForApps>) {
        self.renewals.system_credentials.since(known)
    }

    pub(crate) fn token_faults(&self, app: AppId) -> Vec<String> {
        if self.security.uses_kerberos() {
            self.renewals.schedule.lock().faults_of(app, self.cluster.wall())
        } else {
            Vec::new()
        }
    }

    pub fn has_token_faults(&self, app: AppId) -> bool {
        !self.token_faults(app).is_empty()
    }

    pub fn renewal_figures(&self) -> RenewalFigures {
        let (tokens, apps_with_faults) = self.renewals.schedule.lock().counts(self.cluster.wall());
        let [succeeded, failed] =
            [&self.renewals.succeeded, &self.renewals.failed].map(|it| it.load(Ordering::Relaxed));
        RenewalFigures { tokens, apps_with_faults, succeeded, failed }
    }
}
