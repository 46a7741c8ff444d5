//! Who may ask the history what.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use heddle_actors::cluster::{AppRecord, CallError, CallResult, ContainerHistory, ErrorKind};
use heddle_api::model::{Amount, AppHistory, Series, UsageReport, Victim, WasteReport};
use heddle_convert::{AGENT_MARK, Wired};
use heddle_history::{
    Freshness, Grouping, History, HistoryError, HistoryFigures, Reader, ReplayCursor, Scope,
};
use heddle_policy::spec::Right;
use heddle_policy::{AppId, ContainerId, Millis};
use heddle_simulate::trace::Record;
use heddle_wire::Message;
use heddle_wire::container_use::ContainerUses;

use crate::apps::ViewableApp;
use crate::authorization::{Admin, User, Viewer};
use crate::nodes::AuthorizedNode;
use crate::service::Service;

const PATIENCE: Duration = Duration::from_secs(50);
/// For what only adds to an answer, or stands in for "not found".
const SHORT_PATIENCE: Duration = Duration::from_secs(2);
/// Far more than a node's containers take.
const MAX_USE_BYTES: usize = 1 << 20;

fn refusal(error: HistoryError) -> CallError {
    match error {
        HistoryError::TooManyRows(_) => ErrorKind::Invalid.because(error.to_string()),
        _ => ErrorKind::Stopping.because(format!("The history cannot be read: {error}.")),
    }
}

/// A period's workload, which is read a part at a time.
pub struct ReplayStream {
    service: Arc<Service>,
    cursor: ReplayCursor,
    first: Option<Vec<u8>>,
}

impl ReplayStream {
    /// `None` after the last part.
    pub async fn next(self) -> CallResult<Option<(Vec<u8>, Self)>> {
        let Self { service, mut cursor, first } = self;
        let (lines, cursor) = match first {
            Some(first) => (Some(first), cursor),
            None => {
                service
                    .ask_history(Freshness::Written, PATIENCE, |reader| {
                        Ok((reader.replay_lines(&mut cursor)?, cursor))
                    })
                    .await?
            }
        };
        Ok(lines.map(|lines| (lines, Self { service, cursor, first: None })))
    }
}

impl Service {
    fn history(&self) -> CallResult<&History> {
        let why = "This server keeps no history. It needs heddle.history.enabled, and either --data or heddle.history.url.";
        self.history.as_ref().ok_or_else(|| ErrorKind::WrongState.because(why))
    }

    pub(crate) async fn ask_history<T: Send + 'static>(
        &self,
        freshness: Freshness,
        patience: Duration,
        question: impl FnOnce(&mut Reader<'_>) -> Result<T, HistoryError> + Send + 'static,
    ) -> CallResult<T> {
        self.history()?.ask(freshness, patience, question).await.map_err(refusal)
    }

    pub fn keeps_history(&self) -> bool {
        self.history.is_some()
    }

    pub fn history_figures(&self) -> Option<HistoryFigures> {
        self.history.as_ref().map(History::figures)
    }

    /// Writes what is left, as the server stops.
    pub async fn close_history(&self) {
        if let Some(history) = &self.history {
            history.flush(true).await;
        }
    }

    /// `encoded` is what an agent has measured.
    pub fn note_container_uses(&self, _: &AuthorizedNode, encoded: &[u8]) {
        if let Some(history) = self.history.as_ref().filter(|_| encoded.len() <= MAX_USE_BYTES) {
            let uses = ContainerUses::decode(encoded).unwrap_or_default().uses.into_iter();
            history.note_uses(uses.map(|used| (ContainerId::from_wire(used.container).app(), used)));
        }
    }

    /// An application that the server knows, or else one that it has forgotten.
    pub async fn find_app(&self, id: AppId) -> CallResult<Arc<AppRecord>> {
        let (None, Some(history)) = (self.cluster.app(id), &self.history) else {
            return self.cluster.app(id).ok_or_else(|| CallError::unknown_app(id));
        };
        // Clients submit again when they hear "not found", so a database that is away must not change the answer.
        let found = history.app(id, SHORT_PATIENCE).await.map_err(|why| {
            ErrorKind::UnknownApp.because(format!(
                "{} {}",
                CallError::unknown_app(id).message,
                refusal(why).message
            ))
        });
        found?.ok_or_else(|| CallError::unknown_app(id))
    }

    /// Where its containers run and ran: all of them, or at least `only`.
    pub(crate) async fn container_history(
        &self,
        app: AppId,
        only: Option<ContainerId>,
    ) -> CallResult<ContainerHistory> {
        match self.actors().history(app, only).await {
            Err(error) if error.kind == ErrorKind::UnknownApp && self.keeps_history() => Ok(self
                .ask_history(Freshness::Latest, SHORT_PATIENCE, move |reader| reader.containers(app))
                .await
                .unwrap_or_default()),
            known => known,
        }
    }

    /// The user's own applications, and those in the queues that they administer.
    fn scope(&self, user: &User) -> Scope {
        let (view, who) = (self.cluster.view(), user.who().clone());
        let sees_all = !view.config.acls_enabled || view.config.admin_acl.allows(&who);
        Box::new(move |user, queue| {
            sees_all
                || *who.user == *user
                || view.queue(queue).is_some_and(|queue| view.grants(queue, &who, Right::Administer))
        })
    }

    pub async fn usage(
        &self,
        user: &User,
        period: Range<Millis>,
        by: Vec<Grouping>,
        freshness: Freshness,
    ) -> CallResult<UsageReport> {
        let scope = self.scope(user);
        self.ask_history(freshness, PATIENCE, move |reader| reader.usage(period, &by, &scope)).await
    }

    pub async fn waste(
        &self,
        user: &User,
        period: Range<Millis>,
        min_runs: i64,
        freshness: Freshness,
    ) -> CallResult<WasteReport> {
        let scope = self.scope(user);
        self.ask_history(freshness, PATIENCE, move |reader| reader.waste(period, min_runs, &scope)).await
    }

    /// Like a queue's figures now, those of its past are for anyone.
    pub async fn queue_series(
        &self,
        _: &Viewer,
        path: String,
        period: Range<Millis>,
        freshness: Freshness,
    ) -> CallResult<Series> {
        self.ask_history(freshness, patience(freshness), move |reader| reader.queue_series(&path, period))
            .await
    }

    pub async fn app_history(&self, app: &ViewableApp, freshness: Freshness) -> CallResult<AppHistory> {
        let app = app.clone();
        self.ask_history(freshness, patience(freshness), move |reader| reader.app_history(&app)).await
    }

    /// Those that came before the ones that the server remembers, newest first. They are left out if the history is away.
    pub async fn earlier_preemptions(&self, app: Option<AppId>, limit: usize) -> Vec<Victim> {
        let oldest =
            self.cluster.preemptions().kills.front().map(|kill| self.cluster.clock().to_wall(kill.at));
        let before = oldest.unwrap_or_else(|| self.cluster.wall());
        self.ask_history(Freshness::Written, SHORT_PATIENCE, move |reader| {
            reader.preemptions(app, before, limit)
        })
        .await
        .unwrap_or_default()
    }

    /// With `suggested`, containers have the sizes that `waste` suggests.
    pub async fn replay_stream(
        self: &Arc<Self>,
        _: &Admin,
        period: Range<Millis>,
        suggested: bool,
    ) -> CallResult<ReplayStream> {
        let nodes = self.render(Self::running_nodes).await?;
        let (cursor, first) = self
            .ask_history(Freshness::Latest, PATIENCE, move |reader| {
                reader.begin_replay(period, suggested, nodes)
            })
            .await?;
        Ok(ReplayStream { service: self.clone(), cursor, first: Some(first) })
    }

    fn running_nodes(&self) -> Vec<Record> {
        let (labels, agents_on_ask) = (self.cluster.labels(), self.loaded().server.place_on_ask_for_agents);
        let labels = labels.declared.iter().map(|(label, &exclusive)| Record::Label {
            at: 0,
            label: label.clone(),
            exclusive,
        });
        let nodes =
            self.cluster.nodes().into_iter().filter(|node| node.state.is_active()).map(|node| Record::Node {
                at: 0,
                node: node.id.to_string().into(),
                size: Amount::of(node.total, &self.types),
                on_ask: agents_on_ask && node.version.contains(AGENT_MARK),
                rack: node.rack,
                label: node.label,
            });
        labels.chain(nodes).collect()
    }
}

fn patience(freshness: Freshness) -> Duration {
    if freshness == Freshness::Latest { PATIENCE } else { SHORT_PATIENCE }
}
