//! Why an application waits.

use heddle_actors::cluster::{AppRecord, AppState, AttemptState, Cluster};
use heddle_policy::config::ResourceTypes;
use heddle_policy::reason;

use super::{Amount, text};
use crate::http::figures::age;

records! {
    pub struct Explanation {
        pub app: String,
        pub state: String,
        pub queue: String,
        pub user: String,
        /// Whether the scheduler owes it anything.
        pub waiting: bool,
        /// The code of its first wait.
        pub reason: Option<String>,
        /// The same words as its diagnostics while it waits, and otherwise what it is doing.
        pub summary: String,
        /// How long it has gone without a grant.
        pub waiting_millis: u64,
        /// One for each unmet request in the order of service, up to 16.
        pub waits: Vec<Wait>,
        /// The nodes that are held for it, longest first.
        pub reservations: Vec<Reservation>,
        /// Set if the scheduler counts memory alone, and dropped something that was asked for.
        pub uncounted: Option<Uncounted>,
        /// Set if it starves and preemption is not helping.
        pub preemption: Option<Obstacle>,
    }

    pub struct Wait {
        /// A stable code, such as `QUEUE_AM_LIMIT`.
        pub reason: String,
        pub headline: String,
        /// The queue whose limit binds: the application's own or an ancestor.
        pub queue: String,
        /// Set when the limit is the user's.
        pub user: Option<String>,
        /// Empty for the nodes that have none.
        pub label: String,
        pub limit: Option<Figure>,
        pub used: Option<Figure>,
        /// The size of one container.
        pub request: Amount,
        pub containers: u32,
        pub priority: Option<i32>,
        pub request_id: Option<i64>,
        /// The key, or the element of the allocation file, that sets the limit.
        pub setting: Option<String>,
        /// 1 is next.
        pub place_in_line: u32,
        /// False when no amount of waiting helps, with this configuration and these nodes.
        pub can_ever_run: bool,
    }

    /// An amount, or a number of applications.
    #[serde(untagged)]
    pub enum Figure {
        Amount(Amount),
        Apps(u64),
    }

    pub struct Reservation {
        pub node: String,
        pub size: Amount,
        pub age_millis: u64,
    }

    pub struct Uncounted {
        pub requested: Amount,
        pub scheduled: Amount,
        pub setting: String,
        pub sentence: String,
    }

    pub struct Obstacle {
        /// A stable code, such as `NO_VICTIMS`.
        pub code: String,
        pub sentence: String,
        pub since: u64,
    }
}

impl std::fmt::Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Amount(amount) => amount.fmt(f),
            Self::Apps(count) => f.write_str(&crate::words::counted(*count, "application")),
        }
    }
}

impl Wait {
    fn of(wait: &reason::Wait, types: &ResourceTypes) -> Self {
        let figure = |figure| match figure {
            reason::Figure::None => None,
            reason::Figure::Amount(amount) => Some(Figure::Amount(Amount::of(amount, types))),
            reason::Figure::Apps(count) => Some(Figure::Apps(count)),
        };
        Self {
            reason: wait.blocked.reason.code().into(),
            headline: wait.blocked.reason.headline().into(),
            queue: wait.queue.to_string(),
            user: text(wait.user.as_ref()),
            label: wait.label.to_string(),
            limit: figure(wait.blocked.limit),
            used: figure(wait.blocked.used),
            request: Amount::of(wait.request, types),
            containers: wait.containers,
            priority: wait.key.map(|key| key.priority),
            request_id: wait.key.map(|key| key.request_id),
            setting: text(wait.setting.as_ref()),
            place_in_line: wait.place_in_line,
            can_ever_run: wait.can_ever_run,
        }
    }

    /// Its facts in the order in which people read them, less those that do not apply.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, String)> {
        let request = format!("{} × {}", self.containers, self.request);
        let request =
            self.priority.map_or(request.clone(), |priority| format!("{request} at priority {priority}"));
        let outlook =
            if self.can_ever_run { "yes" } else { "no, not with this configuration and these nodes" };
        let is_gathering = self.reason == heddle_policy::reason::Reason::GangGathering.code();
        [
            ("Queue", Some(self.queue.clone())),
            ("User", self.user.clone()),
            ("Label", Some(self.label.clone()).filter(|label| !label.is_empty())),
            (if is_gathering { "Needed" } else { "Limit" }, self.limit.as_ref().map(Figure::to_string)),
            (if is_gathering { "Gathered" } else { "In use" }, self.used.as_ref().map(Figure::to_string)),
            ("Request", (self.containers > 0).then_some(request)),
            ("Place in line", Some(self.place_in_line.to_string())),
            ("Can ever run", Some(outlook.to_owned())),
            ("Setting", self.setting.clone()),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    }
}

/// What an application does that the scheduler owes nothing.
fn occupation(app: &AppRecord) -> String {
    match (app.state, app.attempt().state) {
        (state, _) if state.is_final() => {
            format!("It has ended as {state}. {}", app.outcome).trim_end().to_owned()
        }
        (AppState::Running, _) => "It has every container that it has asked for.".to_owned(),
        _ if app.details.unmanaged => "Its unmanaged ApplicationMaster has not registered yet.".to_owned(),
        (_, AttemptState::Scheduled) => "Its ApplicationMaster is being placed.".to_owned(),
        _ => "Its ApplicationMaster has a container, and has not registered yet.".to_owned(),
    }
}

impl Explanation {
    pub fn of(cluster: &Cluster, app: &AppRecord) -> Self {
        const CALCULATOR: &str = "yarn.scheduler.capacity.resource-calculator";
        let (view, now) = (cluster.view(), cluster.now());
        let types = &view.config.types;
        let live = view.app(app.id).map(|(_, live)| live).filter(|_| !app.state.is_final());
        let waits = live.map_or(&[][..], |live| &live.waits);
        let reservations =
            view.reservations.iter().filter(|held| held.id.app() == app.id).map(|held| Reservation {
                node: held.node.id.to_string(),
                size: Amount::of(held.size, types),
                age_millis: now.saturating_sub(held.since),
            });
        let mut reservations: Vec<_> = reservations.collect();
        reservations.sort_by_key(|held| std::cmp::Reverse(held.age_millis));
        let uncounted = live.and_then(|live| live.uncounted).map(|sizes| {
            let (requested, scheduled) =
                (Amount::of(sizes.requested, types), Amount::of(sizes.scheduled, types));
            let setting = if view.config.as_capacity().is_some() {
                CALCULATOR
            } else {
                "yarn.resourcemanager.scheduler.class"
            };
            let sentence = format!(
                "CPU is not counted, only memory: it asked for {requested}, and is booked as {scheduled}."
            );
            Uncounted { requested, scheduled, setting: setting.into(), sentence }
        });
        let preemption =
            cluster.preemptions().read().declined.get(&app.id).filter(|_| !waits.is_empty()).map(
                |declined| Obstacle {
                    code: declined.obstacle.code().into(),
                    sentence: declined.obstacle.sentence().into(),
                    since: cluster.clock().to_wall(declined.since),
                },
            );
        Self {
            app: app.id.to_string(),
            state: app.state.to_string(),
            queue: app.queue.to_string(),
            user: app.user().to_string(),
            waiting: !waits.is_empty(),
            reason: waits.first().map(|wait| wait.blocked.reason.code().into()),
            summary: waits.first().map_or_else(|| occupation(app), |wait| wait.sentence(types)),
            waiting_millis: age(live.and_then(|live| live.waiting_since), now),
            waits: waits.iter().map(|wait| Wait::of(wait, types)).collect(),
            reservations,
            uncounted,
            preemption,
        }
    }

    /// What there is to say besides the waits, each under a title.
    pub fn notes(&self) -> Vec<(&'static str, String)> {
        let reserved = self.reservations.first().map(|oldest| {
            let (count, age) = (
                crate::words::counted(self.reservations.len(), "node"),
                crate::words::span(oldest.age_millis),
            );
            ("Reserved", format!("{count}; the longest, {}, for {age}.", oldest.node))
        });
        let preemption =
            self.preemption.as_ref().map(|why| ("Preemption", format!("{} [{}]", why.sentence, why.code)));
        let uncounted = self
            .uncounted
            .as_ref()
            .map(|note| ("Not counted", format!("{} Setting: {}.", note.sentence, note.setting)));
        [reserved, preemption, uncounted].into_iter().flatten().collect()
    }
}
