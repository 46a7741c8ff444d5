//! Who may start, watch and stop a container.

use heddle_wire::client::{Client, Login};
use heddle_wire::messages::*;
use heddle_wire::protocols::containers::{GetContainerStatuses, PROTOCOL, StartContainers, StopContainers};
use heddle_wire::{Message, exceptions};

use super::scene::*;

#[test]
fn only_a_true_token_opens_the_port_or_starts_a_container() {
    story(&[], async |scene| {
        let mut job = scene.job().await;
        let mut container = job.obtain(Resource::new(256, 1)).await;
        let NmToken { node_id, token } = job.node_token.clone().unwrap();
        let call_as = async |login| {
            let mut node = Client::connect((&*node_id.host, node_id.port as u16), PROTOCOL, login).await?;
            node.call::<GetContainerStatuses>(&Default::default()).await
        };
        assert!(call_as(Login::Token(token.clone(), Default::default())).await.is_ok());
        assert!(call_as(Login::User("ann".into())).await.is_err());
        assert!(
            call_as(Login::Token(Token { password: vec![0; 20], ..token }, Default::default()))
                .await
                .is_err()
        );

        let token = container.container_token.as_mut().unwrap();
        let mut grant = ContainerTokenIdentifier::decode(&*token.identifier).unwrap();
        grant.resource.memory *= 2;
        token.identifier = grant.encode_to_vec();
        let reply = job.node().await.call::<StartContainers>(&job.request(&container, script("true"))).await;
        assert_throws(reply, exceptions::INVALID_TOKEN, "password is wrong");
    });
}

#[test]
fn a_container_starts_once_and_answers_only_to_its_own_application() {
    story(&[], async |scene| {
        let (mut job, mut stranger) = (scene.job().await, scene.job().await);
        stranger.obtain(Resource::new(256, 1)).await;
        let container = job.obtain(Resource::new(256, 1)).await;
        assert!(
            stranger.try_start(&container, script("true")).await.unwrap_err().contains("another application")
        );
        let service_data = vec![StringBytesMap { key: "no_such_service".into(), value: Vec::new() }];
        let refusal =
            job.try_start(&container, ContainerLaunchContext { service_data, ..script("true") }).await;
        assert!(refusal.unwrap_err().contains("no_such_service does not exist"));

        job.try_start(&container, script("await go")).await.unwrap();
        let container_id = vec![container.id];
        let stop = StopContainersRequest { container_id: container_id.clone() };
        let reply = stranger.node().await.call::<StopContainers>(&stop).await.unwrap();
        assert!(only(reply.failed_requests).exception.message.contains("Unauthorized"));
        let reply = job
            .node()
            .await
            .call::<GetContainerStatuses>(&GetContainerStatusesRequest { container_id })
            .await;
        assert_eq!(only(reply.unwrap().status).state(), ContainerState::Running);

        scene.write("go", "");
        assert_eq!(job.end_of(container.id).await.0, 0);
        assert!(job.try_start(&container, script("true")).await.unwrap_err().contains("before"));
    });
}
