//! Auxiliary services: servers in the agent that outlive an application's containers.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use heddle_policy::AppId;

use crate::host::{Host, Tenant};
use crate::shuffle::Shuffle;

/// Its methods are called on the agent's own thread, and must not block.
pub trait AuxService {
    /// The key in a launch context's service data, and the end of `NM_AUX_SERVICE_<name>`.
    fn name(&self) -> &'static str;

    /// What every container and every `startContainers` reply is told of the service.
    fn metadata(&self) -> Vec<u8>;

    /// Called for each container that brings data for this service, and again after a restart.
    /// An error refuses the container.
    fn start_app(&self, app: AppId, tenant: &Tenant, data: &[u8]) -> Result<(), String>;

    fn stop_app(&self, app: AppId);
}

/// Starts every service. It runs inside the actix system.
pub async fn start(host: &Arc<Host>) -> io::Result<Vec<Rc<dyn AuxService>>> {
    let mut services: Vec<Rc<dyn AuxService>> = Vec::new();
    if let Some(settings) = &host.settings.shuffle {
        services.push(Rc::new(Shuffle::start(host, settings).await?));
    }
    Ok(services)
}
