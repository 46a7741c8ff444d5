use heddle_policy::{AppId, Millis};
use heddle_wire::delegation::HDFS;
use heddle_wire::messages::Token;

use super::schedule::{Failure, Progress, Renewable, Schedule, Work};

const HOUR: Millis = 3_600_000;
const LINGER: Millis = 600_000;

fn app(number: u32) -> AppId {
    AppId { cluster_timestamp: 1, number }
}

fn token(name: &str, issued: Millis) -> Renewable {
    let token = Token {
        kind: HDFS.into(),
        identifier: name.into(),
        password: b"secret".into(),
        service: name.into(),
    };
    Renewable {
        token,
        issued,
        last_day: issued + 168 * HOUR,
        user: "ann".into(),
        settings: Default::default(),
    }
}

/// An application has come at time 0 with the token "t", which is good for ten hours.
fn submit(
    schedule: &mut Schedule,
    number: u32,
    cancels: bool,
    fetches_ahead: Option<Millis>,
) -> (AppId, u64) {
    let id = schedule.add((app(number), "ann".into()), vec![token("t", 0)], cancels, fetches_ahead, 0);
    schedule.first_work(id, 0);
    schedule.renewed(&token("t", 0), &Ok(10 * HOUR), 0);
    id
}

fn work(schedule: &mut Schedule, progress: &[Progress], now: Millis) -> Vec<String> {
    let describe = |work| match work {
        Work::Renew(it) => format!("renew {}", it.token.service),
        Work::Cancel(it) => format!("cancel {}", it.token.service),
        Work::Fetch(..) => "fetch".to_owned(),
        Work::Withdraw(_) => "withdraw".to_owned(),
    };
    schedule.due_work(|app, _| progress[app.number as usize], LINGER, now).into_iter().map(describe).collect()
}

#[test]
fn a_token_is_renewed_after_nine_tenths_of_its_time_and_a_failure_is_shown_and_tried_again() {
    let (schedule, live) = (&mut Schedule::default(), &[Progress::Live]);
    submit(schedule, 0, true, None);
    assert_eq!(work(schedule, live, 9 * HOUR - 1), [""; 0]);
    assert_eq!(work(schedule, live, 9 * HOUR), ["renew t"]);
    assert_eq!(work(schedule, live, 9 * HOUR + 1), [""; 0], "the call is under way");

    schedule.renewed(&token("t", 0), &Err(Failure::Other("it is down".into())), 9 * HOUR);
    assert_eq!(
        schedule.faults_of(app(0), 9 * HOUR),
        ["The HDFS_DELEGATION_TOKEN for t could not be renewed: it is down"]
    );
    assert_eq!(work(schedule, live, 9 * HOUR + 1000), ["renew t"]);
    schedule.renewed(&token("t", 0), &Ok(20 * HOUR), 9 * HOUR + 1000);
    assert_eq!(schedule.counts(10 * HOUR), (1, 0));
}

#[test]
fn a_shared_token_is_cancelled_when_the_last_holder_ends_if_the_first_wanted_that() {
    for (first_cancels, expected) in [(true, &["cancel t"][..]), (false, &[])] {
        let schedule = &mut Schedule::default();
        submit(schedule, 0, first_cancels, None);
        submit(schedule, 1, !first_cancels, None);
        assert_eq!(work(schedule, &[Progress::Done, Progress::Live], 1), [""; 0]);
        assert_eq!(work(schedule, &[Progress::Done, Progress::Done], 2), expected);
        assert_eq!(schedule.counts(2), (0, 0));
    }
}

#[test]
fn a_token_outlasts_its_application_while_nodes_upload_logs() {
    let (schedule, uploading) = (&mut Schedule::default(), &[Progress::UploadingLogs]);
    submit(schedule, 0, true, None);
    assert_eq!(work(schedule, uploading, HOUR), [""; 0]);
    schedule.keep_alive(app(0), 10 * HOUR);
    assert_eq!(work(schedule, uploading, 9 * HOUR), ["renew t"]);
    assert_eq!(work(schedule, uploading, 10 * HOUR), ["cancel t"]);
}

#[test]
fn the_token_of_a_submission_that_never_arrives_is_left_to_its_owner() {
    let schedule = &mut Schedule::default();
    submit(schedule, 0, true, None);
    assert_eq!(work(schedule, &[Progress::Unknown], HOUR), [""; 0]);
    assert_eq!(schedule.counts(HOUR), (0, 0));
}

#[test]
fn a_token_near_its_last_day_is_replaced_where_the_server_may_act_for_users_and_is_reported_elsewhere() {
    for may_act in [true, false] {
        let (schedule, live) = (&mut Schedule::default(), &[Progress::Live]);
        let id = submit(schedule, 0, true, may_act.then_some(3 * HOUR));
        schedule.renewed(&token("t", 0), &Ok(168 * HOUR), 160 * HOUR);
        assert_eq!(work(schedule, live, 165 * HOUR - 1), [""; 0]);
        assert_eq!(work(schedule, live, 165 * HOUR) == ["fetch"], may_act);
        assert_eq!(schedule.fetched(id, Ok(vec![token("new", 165 * HOUR)]), 3 * HOUR, 165 * HOUR), may_act);
        assert_eq!(schedule.faults_of(app(0), 169 * HOUR).is_empty(), may_act);
    }
}
