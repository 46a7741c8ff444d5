//! Starting and stopping an ApplicationMaster on a NodeManager.

use heddle_wire::messages::*;
use heddle_wire::protocols::client::{FailApplicationAttempt, ForceKillApplication};
use heddle_wire::{Message, exceptions};

use super::node::Node;
use super::rig::*;

fn managed(am_container_spec: ContainerLaunchContext) -> ApplicationSubmissionContext {
    ApplicationSubmissionContext {
        resource: Some(Resource::new(1024, 1)),
        am_container_spec,
        ..Default::default()
    }
}

/// Heartbeats until the node has been asked to start a container.
async fn next_start(node: &mut Node) -> (ContainerTokenIdentifier, ContainerLaunchContext) {
    eventually(async || {
        node.heartbeat().await;
        node.state.borrow_mut().started.pop()
    })
    .await
}

fn master_token(context: &ContainerLaunchContext) -> Token {
    Credentials::read(context.tokens()).unwrap().token_of_kind("YARN_AM_RM_TOKEN").unwrap().clone()
}

#[test]
fn an_am_is_started_with_what_was_submitted_and_a_token_and_is_stopped_when_killed() {
    story(&[], async |rig| {
        let mut node = rig.node().await;
        node.state.borrow_mut().unready = 2;
        let secrets = vec![CredentialsKv { alias: "shuffle".into(), token: None, secret: Some(vec![7; 20]) }];
        let padded = [Credentials { tokens: vec![], secrets: secrets.clone() }.write(), vec![0; 9]].concat();
        let spec = ContainerLaunchContext {
            command: vec!["run".into(), "it".into()],
            tokens: Some(padded),
            ..Default::default()
        };
        let logs = LogAggregationContext { include_pattern: Some("std.*".into()), ..Default::default() };
        let context =
            ApplicationSubmissionContext { log_aggregation_context: Some(logs.clone()), ..managed(spec) };
        let app = rig.submit("ann", context).await.unwrap();

        let (grant, launch) = next_start(&mut node).await;
        assert_eq!(
            (grant.container_type(), &*grant.app_submitter),
            (ContainerType::ApplicationMaster, "ann")
        );
        assert_eq!(grant.log_aggregation_context, Some(logs));
        assert_eq!(launch.command, ["run", "it"]);
        assert_eq!(Credentials::read(launch.tokens()).unwrap().secrets, secrets);

        let (mut am, registered) = rig.register(app, master_token(&launch)).await;
        assert_eq!((&*registered.queue, registered.maximum_capability.memory), ("root.default", 8192));
        let report = rig.report(app).await;
        assert_eq!(
            (report.yarn_application_state(), &*report.host, report.rpc_port),
            (YarnApplicationState::Running, "am-host", 7)
        );
        let proxy_base = format!("/proxy/application_{}_0001", app.cluster_timestamp);
        assert_eq!(report.tracking_url, format!("http://{}{proxy_base}/", rig.server.address("http")));
        let environment: Vec<_> =
            launch.environment.iter().map(|entry| (&*entry.key, entry.value.clone())).collect();
        assert_eq!(
            environment,
            [
                ("APPLICATION_WEB_PROXY_BASE", proxy_base),
                ("APP_SUBMIT_TIME_ENV", report.submit_time.to_string())
            ]
        );
        assert_eq!(only(am.obtain(1024, &mut node).await.nm_tokens).node_id, node.id);

        let kill = KillApplicationRequest { application_id: app, diagnostics: None };
        assert!(rig.call::<ForceKillApplication>(kill).await.is_kill_completed);
        assert_eq!(eventually(async || node.state.borrow_mut().stopped.pop()).await, grant.container_id);
        assert_throws(am.allocate(AllocateRequest::default()).await, exceptions::ATTEMPT_NOT_FOUND, "");
    });
}

#[test]
fn a_second_attempt_takes_over_the_containers_of_the_first_with_their_node_tokens() {
    story(&[], async |rig| {
        let mut node = rig.node().await;
        let context = ApplicationSubmissionContext {
            keep_containers_across_application_attempts: true,
            ..managed(Default::default())
        };
        let app = rig.submit("ann", context).await.unwrap();
        let (first, launch) = next_start(&mut node).await;
        let task = only(
            rig.register(app, master_token(&launch))
                .await
                .0
                .obtain(1024, &mut node)
                .await
                .allocated_containers,
        );
        node.report(task.id, None);
        node.heartbeat().await;

        let application_attempt_id = first.container_id.app_attempt_id;
        rig.call::<FailApplicationAttempt>(FailApplicationAttemptRequest { application_attempt_id }).await;

        let (_, registered) = rig.register(app, master_token(&next_start(&mut node).await.1)).await;
        assert_eq!(only(registered.containers_from_previous_attempts).id, task.id);
        let token = only(registered.nm_tokens_from_previous_attempts).token;
        assert_eq!(NmTokenIdentifier::decode(&*token.identifier).unwrap().app_attempt_id.attempt_id, 2);
    });
}

async fn failure(rig: &Rig, node: &mut Node) -> ApplicationReport {
    let app = rig.submit("ann", managed(Default::default())).await.unwrap();
    eventually(async || {
        node.heartbeat().await;
        Some(rig.report(app).await)
            .filter(|report| report.yarn_application_state() == YarnApplicationState::Failed)
    })
    .await
}

#[test]
fn a_launch_that_the_node_refuses_costs_an_attempt_and_says_why() {
    story(&[], async |rig| {
        let mut node = rig.node().await;
        node.state.borrow_mut().refusal = Some("The auxService:spark_shuffle does not exist".into());

        let report = failure(&rig, &mut node).await;

        assert!(report.diagnostics.contains("spark_shuffle does not exist"), "{}", report.diagnostics);
        assert_eq!(node.state.borrow().started.len(), 2);
        assert!(report.tracking_url.contains("/cluster/app/"), "{}", report.tracking_url);
    });
}

#[test]
fn a_node_that_never_gets_ready_is_given_up_on() {
    story(&[("yarn.client.nodemanager-connect.max-wait-ms", "300")], async |rig| {
        let mut node = rig.node().await;
        node.state.borrow_mut().unready = u32::MAX;

        let report = failure(&rig, &mut node).await;

        assert!(report.diagnostics.contains("NMNotYetReadyException"), "{}", report.diagnostics);
    });
}
