//! Serves the ports until the actix system stops.

use std::io;
use std::sync::Arc;

use actix::{Arbiter, ArbiterHandle};
use heddle_service::{Failover, Service};
use heddle_wire::server::Listener;

use crate::client::ClientProtocol;
use crate::connections::{accept, number_shards};
use crate::failover::AdminPort;
use crate::launcher;
use crate::master::MasterProtocol;
use crate::ports::Ports;
use crate::tracker::TrackerProtocol;

pub struct RpcServer {
    /// A long listing must not hold up a heartbeat, so users get a thread apart from nodes and AMs.
    users_thread: ArbiterHandle,
    failover: Arc<Failover>,
    /// Without failover the port waits here, since nobody is to be told that this is a standby.
    waiting_admin_port: Option<Listener>,
}

impl RpcServer {
    /// With failover, it answers administrators from now on.
    pub fn stand_by(admin_port: Listener, failover: Failover) -> Self {
        let (users_thread, failover) = (Arbiter::new().handle(), Arc::new(failover));
        let mut server = Self { users_thread, failover, waiting_admin_port: Some(admin_port) };
        if server.failover.is_enabled() {
            server.answer_admins();
        }
        server
    }

    pub fn lead(mut self, service: Arc<Service>, ports: Ports) -> io::Result<()> {
        let ([client, scheduler, tracker], shards) = (ports.into_listeners()?, service.cluster.shards());
        number_shards(&shards);
        actix::spawn(accept(client, service.clone(), vec![self.users_thread.clone()], ClientProtocol::new));
        actix::spawn(accept(scheduler, service.clone(), shards.clone(), MasterProtocol::new));
        actix::spawn(accept(tracker, service.clone(), shards, TrackerProtocol::new));
        actix::spawn(launcher::run(service.clone()));
        self.failover.lead(service);
        self.answer_admins();
        Ok(())
    }

    fn answer_admins(&mut self) {
        if let Some(port) = self.waiting_admin_port.take() {
            actix::spawn(accept(
                port,
                self.failover.clone(),
                vec![self.users_thread.clone()],
                AdminPort::new,
            ));
        }
    }
}
