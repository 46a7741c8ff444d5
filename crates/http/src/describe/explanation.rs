//! Why an application waits.

use heddle_actors::cluster::{AppRecord, AppState, AttemptState, FinalStatus};
use heddle_api::model::{Amount, Explanation, Figure, Obstacle, Reservation, Uncounted, Wait};
use heddle_policy::config::ResourceTypes;
use heddle_policy::explain::{Advice, advise};
use heddle_policy::reason;
use heddle_service::ClusterReader;

use super::text_of;
use crate::figures::age;

fn unmet_request(wait: &reason::Wait, advice: Option<Advice>, types: &ResourceTypes) -> Wait {
    let (value, suggested) = advice.map(|it| (it.value, it.suggested)).unzip();
    let figure = |figure| match figure {
        reason::Figure::None => None,
        reason::Figure::Amount(amount) => Some(Figure::Amount(Amount::of(amount, types))),
        reason::Figure::Apps(count) => Some(Figure::Apps(count)),
    };
    Wait {
        reason: wait.blocked.reason.code().into(),
        headline: wait.headline().into(),
        queue: wait.queue.to_string(),
        user: text_of(wait.user.as_ref()),
        label: wait.label.to_string(),
        limit: figure(wait.blocked.limit),
        used: figure(wait.blocked.used),
        request: Amount::of(wait.request, types),
        containers: wait.containers,
        priority: wait.key.map(|key| key.priority),
        request_id: wait.key.map(|key| key.request_id),
        setting: text_of(wait.setting.as_ref()),
        value,
        suggested_value: suggested.flatten(),
        memory_only: wait.is_memory_only,
        unhealthy: text_of(wait.unhealthy.as_ref()),
        place_in_line: wait.place_in_line,
        can_ever_run: wait.can_ever_run,
    }
}

/// What an application does that the scheduler owes nothing.
fn occupation(app: &AppRecord) -> String {
    match (app.state, app.attempt().state) {
        (AppState::Finished, _) if app.final_status == FinalStatus::Failed => {
            format!("Its ApplicationMaster reported a failure. {}", app.outcome).trim_end().to_owned()
        }
        (state, _) if state.is_final() => {
            format!("It has ended as {state}. {}", app.outcome).trim_end().to_owned()
        }
        (AppState::Running, _) => "It has every container that it has asked for.".to_owned(),
        _ if app.details.unmanaged => "Its unmanaged ApplicationMaster has not registered yet.".to_owned(),
        (_, AttemptState::Scheduled) => "Its ApplicationMaster is being placed.".to_owned(),
        _ => "Its ApplicationMaster has a container, and has not registered yet.".to_owned(),
    }
}

pub fn explanation(cluster: &ClusterReader, app: &AppRecord) -> Explanation {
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
        let (requested, scheduled) = (Amount::of(sizes.requested, types), Amount::of(sizes.scheduled, types));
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
        cluster.preemptions().declined.get(&app.id).filter(|_| !waits.is_empty()).map(|declined| Obstacle {
            code: declined.obstacle.code().into(),
            sentence: declined.obstacle.sentence().into(),
            since: cluster.clock().to_wall(declined.since),
        });
    Explanation {
        app: app.id.to_string(),
        state: app.state.to_string(),
        queue: app.queue.to_string(),
        user: app.user().to_string(),
        waiting: !waits.is_empty(),
        reason: waits.first().map(|wait| wait.blocked.reason.code().into()),
        summary: waits.first().map_or_else(|| occupation(app), |wait| wait.sentence(types)),
        waiting_millis: age(live.and_then(|live| live.waiting_since), now),
        waits: waits
            .iter()
            .map(|wait| unmet_request(wait, view.app(app.id).and_then(|it| advise(&view, it, wait)), types))
            .collect(),
        reservations,
        uncounted,
        preemption,
    }
}
