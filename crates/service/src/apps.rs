//! What users do with applications. Each operation is checked against the application's ACLs.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use heddle_actors::cluster::{
    Access, AppRecord, AttemptState, CallError, CallResult, ErrorKind, Signal, Submission,
};
use heddle_policy::container::Container;
use heddle_policy::view::SchedulerView;
use heddle_policy::{AppId, AttemptId, ContainerId, Millis, Name};
use heddle_wire::messages::Token;

use crate::authorization::{User, Viewer};
use crate::service::Service;

/// An application whose details the caller may see.
#[derive(Clone)]
pub struct ViewableApp(Arc<AppRecord>);

impl Deref for ViewableApp {
    type Target = AppRecord;

    fn deref(&self) -> &AppRecord {
        &self.0
    }
}

impl Viewer {
    pub fn viewable(&self, app: &Arc<AppRecord>, view: &SchedulerView) -> Option<ViewableApp> {
        self.may_view(app, view).then(|| ViewableApp(app.clone()))
    }
}

/// An application that only the history knows has no actor, and holds nothing.
fn or_nothing<T: Default>(answer: CallResult<T>) -> CallResult<T> {
    answer.or_else(|error| if error.kind == ErrorKind::UnknownApp { Ok(T::default()) } else { Err(error) })
}

/// Changes.
impl Service {
    /// The user is its owner, whoever the submission names.
    pub async fn submit(self: &Arc<Self>, user: &User, submission: Submission) -> CallResult<Arc<AppRecord>> {
        let tagged_user = match self.cluster.config().user_in_tags(&user.who().user, &submission.tags) {
            Some(name) => Some(self.security.identify(&name, &self.loaded()).await),
            None => None,
        };
        let submission = Submission { owner: user.who().clone(), tagged_user, ..submission };
        // Boxed, since few submissions need it.
        let watched = Box::pin(self.watch_tokens(&submission)).await?;
        let outcome = self.security.privacy.submit(self.actors(), submission, &user.sender).await;
        watched.filter(|_| outcome.is_err()).inspect(|id| self.renewals.forget(*id));
        outcome
    }

    /// Killing an application that has ended does nothing. `note` goes into its diagnostics.
    pub async fn kill(&self, user: &User, app: AppId, note: Option<&str>) -> CallResult<Arc<AppRecord>> {
        self.actors().kill(app, user.who(), note).await
    }

    pub async fn fail_attempt(&self, user: &User, attempt: AttemptId) -> CallResult<()> {
        self.actors().fail_attempt(attempt, user.who()).await.map(drop)
    }

    pub async fn move_app(&self, user: &User, app: AppId, queue: &str) -> CallResult<Arc<AppRecord>> {
        self.actors().move_app(app, user.who(), queue).await
    }

    /// The record has the priority after clamping.
    pub async fn set_priority(&self, user: &User, app: AppId, priority: i32) -> CallResult<Arc<AppRecord>> {
        self.actors().set_priority(app, user.who(), priority).await
    }

    /// The record has the end of the lifetime after the queue's maximum.
    pub async fn set_expiry(&self, user: &User, app: AppId, expires: Millis) -> CallResult<Arc<AppRecord>> {
        self.actors().set_expiry(app, user.who(), expires).await
    }

    pub async fn signal(&self, user: &User, container: ContainerId, signal: Signal) -> CallResult<()> {
        self.actors().signal(container, user.who(), signal).await
    }
}

/// Details.
impl Service {
    pub async fn viewable_app(&self, user: &User, app: AppId) -> CallResult<ViewableApp> {
        let record = self.find_app(app).await?;
        record.require(user.who(), Access::View, &self.cluster.view()).map(|()| ViewableApp(record))
    }

    /// Its live containers, oldest first.
    pub async fn containers(&self, app: &ViewableApp) -> CallResult<Vec<Arc<Container>>> {
        or_nothing(self.actors().containers(app.id).await)
    }

    /// The current attempt holds every live container, those that it took over too.
    pub async fn containers_of_attempt(
        &self,
        app: &ViewableApp,
        id: AttemptId,
    ) -> CallResult<Vec<Arc<Container>>> {
        app.find_attempt(id).ok_or_else(|| CallError::unknown_attempt(id))?;
        if app.attempt().id == id { self.containers(app).await } else { Ok(Vec::new()) }
    }

    pub async fn container(&self, app: &ViewableApp, id: ContainerId) -> CallResult<Arc<Container>> {
        if id.app() != app.id {
            return Err(CallError::unknown_container(id));
        }
        self.actors().container(id).await
    }

    /// The hosts and racks that the current AM has blacklisted.
    pub async fn blacklist(&self, app: &ViewableApp) -> CallResult<Vec<Name>> {
        or_nothing(self.actors().blacklist(app.id).await)
    }

    /// Why it waits or how it ended, and which of its tokens are not being renewed.
    pub fn diagnostics<'a>(&self, app: &'a AppRecord, view: &SchedulerView) -> Cow<'a, str> {
        let append = |text: Cow<'a, str>, fault: String| {
            if text.is_empty() { fault.into() } else { format!("{text}\n{fault}").into() }
        };
        self.token_faults(app.id).into_iter().fold(app.diagnostics(view), append)
    }

    /// Under Kerberos, what lets a client that may view the application talk to its AM.
    pub fn client_to_am_token(
        &self,
        viewer: &Viewer,
        app: &AppRecord,
        view: &SchedulerView,
    ) -> Option<Token> {
        let is_owed = self.security.uses_kerberos()
            && app.attempt().state == AttemptState::Running
            && viewer.may_view(app, view);
        let client = viewer.full_name.as_ref().filter(|_| is_owed)?;
        Some(self.master_keys().client_to_am_token(app, client))
    }

    /// The owner of an unmanaged application runs its AM, and gets the token for it until it has registered.
    pub fn unmanaged_am_token(
        &self,
        viewer: &Viewer,
        app: &AppRecord,
        view: &SchedulerView,
    ) -> Option<Token> {
        let awaits_its_am = app.details.unmanaged && app.attempt().state == AttemptState::Launched;
        let is_owed = awaits_its_am && viewer.who().user == *app.user() && viewer.may_view(app, view);
        is_owed.then(|| self.master_keys().master_token(app.attempt().id))
    }
}
