//! Whether each running application would carry over, by the rule that recovery uses.

use std::collections::HashMap;

use heddle_actors::cluster::SavedApp;
use heddle_conf::Loaded;
use heddle_policy::scheduler::SchedulerState;
use heddle_store::Contents;
use serde::Serialize;

use super::{Live, Verdict, text};

#[derive(Serialize)]
pub(super) struct App {
    id: String,
    /// The one that it would be in.
    queue: Option<String>,
    pub carries_over: bool,
}

pub(super) fn check(live: &Live, contents: &Contents, loaded: &Loaded, verdict: &mut Verdict) {
    let mut scheduler = SchedulerState::new(loaded.scheduler.clone(), 0, true, 0);
    scheduler.declare_labels(&Vec::from_iter(contents.labels.declared.clone()));
    scheduler.set_recovering(true);
    scheduler.recompute();
    let mut readmit = |app: &SavedApp| {
        let (leaf, _) = scheduler
            .readmit(&app.readmission(0).admission, 0)
            .map_err(|why| format!("it would be killed. {why}"))?;
        Ok(scheduler.tree[leaf].path.to_string())
    };
    let stored: HashMap<_, _> = contents.apps.iter().map(|app| (app.record.id.to_string(), app)).collect();
    let mut unreadable: HashMap<_, _> = contents.unreadable.iter().map(|(key, why)| (&**key, why)).collect();
    for listed in &live.apps {
        let (id, queue) = (text(&listed["id"]), text(&listed["queue"]));
        let outcome = match (stored.get(id), unreadable.remove(id)) {
            (Some(app), _) if app.is_live() => readmit(app),
            // It has ended meanwhile.
            (Some(_), _) => continue,
            (None, Some(why)) => Err(format!("its record cannot be read: {why}.")),
            (None, None) => Err("it is not in the store.".to_owned()),
        };
        let is_same = |path: &str| path == queue || path.ends_with(&format!(".{queue}"));
        let fault = match &outcome {
            Ok(path) => (!is_same(path)).then(|| format!("it would move from {queue} to {path}.")),
            Err(why) => Some(why.clone()),
        };
        verdict.applications.push(App {
            id: id.to_owned(),
            queue: outcome.ok(),
            carries_over: fault.is_none(),
        });
        verdict.refusals.extend(fault.map(|why| format!("{id} would not carry over: {why}")));
    }
    let mut others: Vec<_> = unreadable
        .iter()
        .map(|(key, why)| format!("The record {key} would be passed over: {why}."))
        .collect();
    others.sort();
    verdict.warnings.extend(others);
}
