//! The series about leadership, the store, recovery and overload.

use heddle_service::{ElectionReader, Service};
use heddle_web::exposition::{Exposition, label, seconds};

pub fn write_role(out: &mut Exposition, leads: bool, election: Option<&ElectionReader>) {
    out.single("heddle_leader", "1 if this server leads, and 0 if it is a standby.", f64::from(leads));
    let is_connected = election.map(|election| f64::from(election.is_connected()));
    out.single("heddle_zookeeper_connected", "1 if this server has a session with ZooKeeper.", is_connected);
}

pub fn write(out: &mut Exposition, service: &Service) {
    let cluster = &service.cluster;
    write_role(out, cluster.require_leading().is_ok(), service.election.as_ref());
    out.single("heddle_epoch", "How many runs of a leader came before this one.", f64::from(cluster.epoch()));
    out.single(
        "heddle_recovering",
        "1 while scheduling waits for nodes after a restart.",
        f64::from(cluster.is_recovering()),
    );
    out.single(
        "heddle_awaited_nodes",
        "Nodes of the run before that have not registered yet.",
        cluster.awaited_nodes() as f64,
    );
    out.single(
        "heddle_lapse_seconds_total",
        "Time in which the server was too busy to listen.",
        seconds(cluster.paused()),
    );
    out.single(
        "heddle_audit_lost_records_total",
        "Audit records that found no room to wait in.",
        service.security.audit.lost() as f64,
    );
    if service.loaded().server.timeline_url().is_some() {
        let (waiting, lost) = (service.timeline.waiting() as f64, service.timeline.lost() as f64);
        out.single(
            "heddle_timeline_backlog_apps",
            "Applications that wait to be sent to the timeline server.",
            waiting,
        );
        out.single(
            "heddle_timeline_lost_total",
            "Updates that found no room, or that the timeline server refused.",
            lost,
        );
    }
    out.single(
        "heddle_delegation_tokens",
        "Delegation tokens that this server has issued and still keeps.",
        service.issued_token_count() as f64,
    );
    let renewals = service.renewal_figures();
    let results = [("ok", renewals.succeeded), ("failed", renewals.failed)]
        .map(|(result, count)| (label("result", result), count as f64));
    out.family("heddle_token_renewals_total", "Tries to renew or replace an application's token.", results);
    out.single(
        "heddle_app_tokens",
        "Applications' tokens that the server keeps renewed.",
        renewals.tokens as f64,
    );
    out.single(
        "heddle_token_failing_apps",
        "Applications with a token that cannot be renewed.",
        renewals.apps_with_faults as f64,
    );
    if let Some(history) = service.history_figures() {
        out.single(
            "heddle_history_healthy",
            "0 while the history cannot be written.",
            f64::from(history.is_healthy),
        );
        out.single(
            "heddle_history_lost_records_total",
            "Records that the history had to drop.",
            history.lost_records as f64,
        );
    }
    if let Some(store) = service.store_figures() {
        let results = [("ok", store.commits), ("failed", store.failed_commits)]
            .map(|(result, count)| (label("result", result), count as f64));
        out.family("heddle_store_commits_total", "Grouped commits to the store.", results);
        out.single(
            "heddle_store_healthy",
            "0 while the store cannot be written, or its disk is full.",
            f64::from(cluster.require_store().is_ok() && !store.is_short_of_space),
        );
        out.single(
            "heddle_store_unreadable_records",
            "Records that were passed over at start-up.",
            store.unreadable as f64,
        );
    }
}
