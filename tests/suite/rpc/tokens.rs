//! Who gets in with which token, and how keys are replaced.

use heddle_wire::client::{Error, Login};
use heddle_wire::messages::*;
use heddle_wire::protocols::client::{ForceKillApplication, GetApplicationReport};
use heddle_wire::protocols::master::Allocate;
use heddle_wire::{Message, exceptions};

use super::rig::*;

async fn allocate_with(rig: &Rig, token: Token) -> Result<AllocateResponse, Error> {
    rig.call_with::<Allocate>(Login::Token(token, Default::default()), AllocateRequest::default()).await
}

#[test]
fn the_scheduler_port_refuses_forged_and_foreign_tokens_and_callers_without_one() {
    story(&[], async |rig| {
        let (mut node, mut am, other) =
            (rig.node().await, rig.master("default").await, rig.master("default").await);
        let mut renamed = AmRmTokenIdentifier::decode(&*am.token.identifier).unwrap();
        renamed.app_attempt_id.application_id = other.app;
        let reply = am.obtain(1024, &mut node).await;

        for token in [
            Token { password: vec![0; 20], ..am.token.clone() },
            Token { identifier: renamed.encode_to_vec(), ..am.token.clone() },
            Token { identifier: b"not a token".into(), ..am.token.clone() },
            Rig::start(&[]).token(unmanaged()).await.1,
            only(reply.nm_tokens).token,
            only(reply.allocated_containers).container_token.unwrap(),
        ] {
            assert_throws(allocate_with(&rig, token).await, exceptions::INVALID_TOKEN, "");
        }
        let nameless = rig.call_as::<Allocate>("ann", AllocateRequest::default()).await;
        assert_throws(nameless, exceptions::ACCESS_CONTROL, "SIMPLE authentication is not enabled");
        assert_eq!(allocate_with(&rig, other.token).await.unwrap().response_id, 1);
    });
}

#[test]
fn only_the_owner_is_given_the_token_and_it_ends_with_its_attempt() {
    story(&[], async |rig| {
        let (application_id, token) = rig.token(unmanaged()).await;
        let seen =
            rig.call_as::<GetApplicationReport>("bob", GetApplicationReportRequest { application_id }).await;
        assert_eq!(seen.unwrap().application_report.am_rm_token, None);

        rig.call::<ForceKillApplication>(KillApplicationRequest { application_id, diagnostics: None }).await;

        assert_throws(allocate_with(&rig, token).await, exceptions::INVALID_TOKEN, "has ended");
    });
}

#[test]
fn an_am_is_handed_a_token_of_the_next_key_and_both_work_during_the_overlap() {
    story(&[("yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs", "5")], async |rig| {
        let mut am = rig.master("default").await;
        let key_of = |token: &Token| AmRmTokenIdentifier::decode(&*token.identifier).unwrap().key_id;
        let next =
            eventually(async || am.allocate(AllocateRequest::default()).await.unwrap().am_rm_token).await;
        assert_eq!((key_of(&next), &*next.service), (key_of(&am.token).wrapping_add(1), ""));

        for token in [am.token.clone(), next] {
            am.client = rig.connect_master(&token).await.unwrap();
            let reply = am.allocate(AllocateRequest::default()).await.unwrap();
            assert_eq!(reply.am_rm_token.is_some(), token == am.token);
        }
    });
}

#[test]
fn a_token_is_refused_once_its_key_has_expired() {
    let site = [
        ("yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs", "1"),
        ("yarn.am.liveness-monitor.expiry-interval-ms", "2000"),
    ];
    story(&site, async |rig| {
        let (_, token) = rig.token(unmanaged()).await;
        let refusal = eventually(async || rig.connect_master(&token).await.err()).await;
        assert_throws(Err::<(), _>(refusal), exceptions::INVALID_TOKEN, "key that has expired");
    });
}

#[test]
fn a_node_learns_the_next_keys_while_the_old_ones_still_sign() {
    let site = [
        ("yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs", "1"),
        ("yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs", "1"),
    ];
    story(&site, async |rig| {
        let (mut node, mut am) = (rig.node().await, rig.master("default").await);
        let news = eventually(async || {
            Some(node.heartbeat().await).filter(|reply| reply.nm_token_master_key.is_some())
        })
        .await;
        assert!(news.container_token_master_key.is_some());
        assert_eq!(node.heartbeat().await.nm_token_master_key, None);

        let reply = am.obtain(1024, &mut node).await;
        let token = only(reply.nm_tokens).token;
        let signed_with = NmTokenIdentifier::decode(&*token.identifier).unwrap().key_id;
        assert_eq!(signed_with.wrapping_add(1), news.nm_token_master_key.unwrap().key_id);
        assert_eq!(node.start(&token, &only(reply.allocated_containers)).await, Ok(()));
    });
}
