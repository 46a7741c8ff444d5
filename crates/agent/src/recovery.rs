//! Work-preserving restart: the agent reads its state store, and follows its containers again.

use std::rc::Rc;
use std::time::Duration;

use heddle_policy::{AppId, ContainerId};
use tracing::Instrument;

use crate::clock::now;
use crate::container::{Container, container_span};
use crate::node_manager::NodeManager;
use crate::state_store::{NmAppRecord, NmContainerRecord, NmStateStore};
use crate::{app_cleanup, folders, launcher, processes, usercache};

fn has_rebooted(record: &NmContainerRecord) -> bool {
    record.boot.as_deref().zip(processes::boot_id()).is_some_and(|(a, b)| a != b)
}

/// How many of an earlier agent's containers still run.
pub fn left_running(state_store: &NmStateStore) -> usize {
    let runs =
        |record: &NmContainerRecord| !has_rebooted(record) && record.keeper.is_some_and(|it| it.is_alive());
    state_store.all::<ContainerId, NmContainerRecord>().iter().filter(|(_, record)| runs(record)).count()
}

/// Takes over what an earlier agent left running.
pub fn recover(node: &Rc<NodeManager>) {
    for (id, mut record) in node.state_store.all::<ContainerId, NmContainerRecord>() {
        let has_rebooted = has_rebooted(&record);
        if has_rebooted {
            // The keeper's process id is another program's now.
            (record.keeper, record.image_process) = (None, None);
        }
        let container = node.insert(Container::new(id, record));
        if container.is_live() && has_rebooted {
            actix::spawn(launcher::end_after_reboot(node.clone(), container).instrument(container_span(id)));
        } else if container.is_live() {
            actix::spawn(launcher::resume(node.clone(), container).instrument(container_span(id)));
        }
    }
    for (app, record) in node.state_store.all::<AppId, NmAppRecord>() {
        for service in node.services.iter().filter(|_| record.ended_at.is_none()) {
            let data = record.service_data.get(service.name());
            if let Some(Err(why)) = data.map(|data| service.start_app(app, &record.owner, data)) {
                tracing::warn!(%app, why = why.to_string(), "{} does not take the application back", service.name());
            }
        }
        if let Some(ended_at) = record.ended_at {
            let ago = Duration::from_millis(now().saturating_sub(ended_at));
            app_cleanup::spawn(node, app, ago);
        }
        node.context.apps.insert(app, record.owner.clone());
        node.apps.borrow_mut().insert(app, record);
    }
    node.trim_cache();
    let is_known = |app| node.apps.borrow().contains_key(&app);
    let (node, unknown) = (node.clone(), usercache::unknown_apps(&node.context.layout, is_known));
    actix::spawn(async move {
        folders::remove(unknown).await;
        node.remove_unused_user_dirs();
    });
}
