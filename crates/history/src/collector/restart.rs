//! Accounts for the time between the last server's last batch and this server's start.
//!
//! The state store's meters, and the containers that nodes report again, are exact. Of a container that ended in
//! between, only that is known, so it is taken to have ended half way.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use heddle_actors::cluster::AppRecord;
use heddle_api::model::Gap;
use heddle_policy::lifecycle::app::activity::Adoption;
use heddle_policy::{AppId, Millis, Resources};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::account::{AppAccount, Position};
use crate::batch::Batch;

/// After a long outage, what has gone most likely went with the server.
const LONGEST_GUESS: Millis = 30_000;

/// It is written with each batch.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checkpoint {
    pub at: Millis,
    /// Whether the server was stopping.
    pub is_last: bool,
    pub(super) apps: BTreeMap<AppId, Position>,
}

/// A live application's time without a record. It is on the wall clock.
struct Outage {
    account: AppAccount,
    /// Until when its containers were counted one by one.
    recorded_until: Millis,
    /// Until when its meter was known.
    since: Millis,
    /// Until when what it held then is counted.
    guessed_until: Millis,
}

pub(super) struct Restart {
    /// The start, on the steady clock and on the wall clock.
    pub now: Millis,
    wall: Millis,
    /// `None` once the checkpoint has been read.
    recovered: Option<Vec<(Arc<AppRecord>, Millis)>>,
    early_adoptions: Vec<(AppId, Adoption)>,
    outages: FxHashMap<AppId, Outage>,
}

impl Restart {
    pub(super) fn new(recovered: Vec<(Arc<AppRecord>, Millis)>, now: Millis, wall: Millis) -> Self {
        Self {
            now,
            wall,
            recovered: Some(recovered),
            early_adoptions: Vec::new(),
            outages: FxHashMap::default(),
        }
    }

    pub(super) fn resume(&mut self, earlier: Option<Checkpoint>, batch: &mut Batch) {
        let Some(recovered) = self.recovered.take() else { return };
        let Checkpoint { at, is_last, mut apps } =
            earlier.unwrap_or(Checkpoint { is_last: true, ..Checkpoint::default() });
        let is_whole = is_last && apps.is_empty();
        let mut has_missed = false;
        for (app, saved_at) in recovered {
            let position = apps.remove(&app.id);
            if position.is_some() || app.finished.is_none_or(|finished| finished > at) {
                has_missed = true;
                self.catch_up(app, saved_at, position, batch);
            }
        }
        batch.lost_apps.extend(apps.into_iter().map(|(app, Position(until, ..))| (app, until)));
        if at > 0 && (has_missed || !is_whole) {
            let why =
                "No server was writing here, so use in this time is estimated, and waiting is left out."
                    .into();
            batch.gaps.push(Gap { since: at.min(self.wall), until: self.wall, why, lost_records: 0 });
        }
        mem::take(&mut self.early_adoptions)
            .into_iter()
            .for_each(|(app, adoption)| self.adopt(app, adoption, batch));
    }

    fn catch_up(
        &mut self,
        app: Arc<AppRecord>,
        saved_at: Millis,
        position: Option<Position>,
        batch: &mut Batch,
    ) {
        let (account, is_live) =
            (AppAccount::resumed(app.clone(), saved_at, self.now), !app.attempt().state.is_final());
        let Position(until, counted, held) =
            position.unwrap_or(Position(app.details.submitted, [0; 2], [0; 2]));
        let [counted, held] = [counted, held].map(|[mb, vcores]| Resources::new(mb, vcores));
        let until = until.min(self.wall);
        let stored_until = app.finished.filter(|_| !is_live).unwrap_or(saved_at).min(self.wall);
        if position.is_none() {
            account.minute(until, batch).apps_submitted += 1.0;
        }
        let since = until.max(stored_until);
        if stored_until >= until {
            account.spread(app.meter.millis(saved_at).beyond(counted), until..since, batch);
        }
        account.attend(until..if is_live { self.wall } else { since }, batch);
        batch.apps.entry(app.id).or_insert((app.clone(), saved_at));
        if is_live {
            let guess = position.map_or(0, |_| ((self.wall - since) / 2).min(LONGEST_GUESS));
            account.spread(held.times(guess as i64), since..since + guess, batch);
            self.outages.insert(
                app.id,
                Outage { account, recorded_until: until, since, guessed_until: since + guess },
            );
        }
    }

    pub(super) fn adopt(&mut self, app: AppId, adoption: Adoption, batch: &mut Batch) {
        if self.recovered.is_some() {
            return self.early_adoptions.push((app, adoption));
        }
        let Some(Outage { account, recorded_until, since, guessed_until }) = self.outages.get(&app) else {
            return;
        };
        let granted_at = (adoption.granted_at + self.wall).saturating_sub(self.now).min(self.wall);
        let from = if granted_at <= *since { *guessed_until } else { granted_at };
        account.spread(adoption.size.times((self.wall - from) as i64), from..self.wall, batch);
        if granted_at > *recorded_until {
            account.minute(granted_at, batch).containers += 1.0;
        }
    }
}
