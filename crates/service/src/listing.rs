//! What REST and RPC both say about applications: which match a filter, and how much they hold.

use std::ops::RangeInclusive;

use heddle_actors::cluster::{AppRecord, AppState};
use heddle_policy::view::SchedulerView;
use heddle_policy::{AppId, Millis};

/// An empty list admits everything.
#[derive(Clone, Debug, Default)]
pub struct AppFilter {
    pub kinds: Vec<String>,
    pub states: Vec<AppState>,
    pub users: Vec<String>,
    /// A queue stands for its descendants too.
    pub queues: Vec<String>,
    pub tags: Vec<String>,
    pub name: Option<String>,
    pub started: Option<RangeInclusive<Millis>>,
    /// An application that has not ended counts as finished at zero.
    pub finished: Option<RangeInclusive<Millis>>,
}

impl AppFilter {
    /// Restates the queues as full paths. Call it once, before [`Self::matches`].
    pub fn resolved(mut self, view: &SchedulerView) -> Self {
        for name in &mut self.queues {
            if let Some(queue) = view.queue_called(name) {
                *name = queue.path.to_string();
            }
        }
        self
    }

    pub fn matches(&self, app: &AppRecord) -> bool {
        fn any<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
            wanted.is_empty() || wanted.iter().any(matches)
        }
        let within =
            |range: &Option<RangeInclusive<Millis>>, at| range.as_ref().is_none_or(|r| r.contains(&at));
        let below =
            |path: &String| app.queue.strip_prefix(path).is_some_and(|r| r.is_empty() || r.starts_with('.'));
        let details = &app.details;
        any(&self.states, |&state| state == app.state)
            && any(&self.users, |user| **user == **app.user())
            && any(&self.queues, below)
            && any(&self.kinds, |kind| kind.to_lowercase() == details.kind.to_lowercase())
            && any(&self.tags, |tag| details.tags.contains(&tag.to_lowercase().into()))
            && self.name.as_ref().is_none_or(|name| **name == *details.name)
            && within(&self.started, details.submitted)
            && within(&self.finished, app.finished.unwrap_or(0))
    }
}

/// What a live application holds, in percent of its queue's share and of the cluster.
pub fn usage_percentages(view: &SchedulerView, app: AppId) -> (f32, f32) {
    let Some((queue, app)) = view.app(app) else { return (0.0, 0.0) };
    let held = app.usage.sum().allocated.amount;
    let percent = |of| {
        let fraction = view.config.calculator().on(&view.total).divide(&held, &of);
        if fraction.is_finite() { fraction * 100.0 } else { 0.0 }
    };
    (percent(view.share(queue)), percent(view.total))
}
