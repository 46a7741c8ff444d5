//! What the targets and their seeds share. Keys and nonces are fixed, so that a seed can log in.

pub mod seeds;

use std::net::{IpAddr, Ipv4Addr};

use heddle_wire::heartbeat::SplitHeartbeat;
use heddle_wire::keys::NodeKeys;
use heddle_wire::messages::{AmRmTokenIdentifier, MasterKey, Token};
use heddle_wire::protocols::{client, containers, master, tracker};
use heddle_wire::sasl::Protections;
use heddle_wire::server::{Answer, Authenticator, Call, Caller, Limits, Offer, Service, Session, Step};
use heddle_wire::tokens::Identifier;
use heddle_wire::{Method, RemoteError};

pub const NONCE: &str = "a-fixed-nonce";
pub const PROTOCOL: &str = "p";

pub fn keys() -> NodeKeys {
    NodeKeys::new(MasterKey { key_id: 7, bytes: vec![42; 20] })
}

pub fn token() -> Token {
    AmRmTokenIdentifier::default().issue(keys().newest(), String::new())
}

/// Decodes the larger requests of every protocol.
pub struct Decoder<const TOKEN: bool>;

impl<const TOKEN: bool> Authenticator for Decoder<TOKEN> {
    fn offer(&self) -> Offer {
        if TOKEN { Offer::only_tokens(Protections::default()) } else { Offer::default() }
    }

    fn password(&self, identifier: &[u8]) -> Result<Vec<u8>, RemoteError> {
        Ok(AmRmTokenIdentifier::read(identifier, &keys())?.1.sign(identifier))
    }

    fn accept_caller(&mut self, caller: Caller, _: IpAddr) -> Result<(), RemoteError> {
        assert!(!TOKEN || caller == Caller::Token(token().identifier), "admitted without the token");
        Ok(())
    }
}

impl<const TOKEN: bool> Service for Decoder<TOKEN> {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        fn decode<M: Method>(call: Call<'_>) -> Answer {
            call.now::<M>(|_| Ok(M::Response::default()))
        }
        match call.method() {
            client::SubmitApplication::NAME => decode::<client::SubmitApplication>(call),
            client::GetApplications::NAME => decode::<client::GetApplications>(call),
            master::Allocate::NAME => decode::<master::Allocate>(call),
            tracker::RegisterNodeManager::NAME => decode::<tracker::RegisterNodeManager>(call),
            tracker::NodeHeartbeat::NAME => {
                let request = call.decode_with::<tracker::NodeHeartbeat, _>(SplitHeartbeat::decode);
                call.reply::<tracker::NodeHeartbeat>(request.map(|_| Default::default()))
            }
            containers::StartContainers::NAME => decode::<containers::StartContainers>(call),
            _ => call.unknown_method(),
        }
    }
}

/// What a server sends when `input` reaches it in pieces of this size.
pub fn serve<const TOKEN: bool>(input: &[u8], piece: usize) -> Vec<u8> {
    let limits = Limits { frame: 2048, handshake_frame: 1024, entries: 20, ..Limits::default() };
    let mut session = Session::new(Ipv4Addr::LOCALHOST.into(), limits, || NONCE.into());
    let (mut out, mut used) = (Vec::new(), 0);
    for arrived in (0..input.len()).step_by(piece).map(|start| input.len().min(start + piece)) {
        loop {
            let mut rest = &input[used..arrived];
            match session.step(&mut rest, &mut out, &mut Decoder::<TOKEN>) {
                Err(_) => return out,
                Ok(Step::NeedMore) => break,
                Ok(Step::Handled | Step::Opened) => {}
                Ok(Step::Ticket(_) | Step::Wrapped) => unreachable!("neither was offered"),
                Ok(Step::Call(request)) => {
                    drop(Call::new(&mut session, request, &mut out).dispatch(&mut Decoder::<TOKEN>));
                }
            }
            used = arrived - rest.len();
        }
        assert!(arrived - used < limits.frame + 4, "more than one frame was left waiting");
    }
    out
}
