//! Resources that a container asks for while it runs.

use std::os::unix::fs::symlink;
use std::rc::Rc;
use std::{fs, io};

use heddle_wire::messages::{LocalizationState, LocalizationStatus};

use super::ResourceLink;
use crate::cache::Requester;
use crate::container::Container;
use crate::folders::with_path;
use crate::node_manager::NodeManager;

/// The link appears in the working folder once the file is whole.
pub fn localize(node: &Rc<NodeManager>, container: &Rc<Container>, link: ResourceLink) {
    let (node, container, resource_key) = (node.clone(), container.clone(), link.name.display().to_string());
    let note = move |container: &Container, state: LocalizationState, diagnostics| {
        let status = LocalizationStatus {
            resource_key: resource_key.clone(),
            localization_state: state.into(),
            diagnostics,
        };
        container.localizations.borrow_mut().insert(resource_key.clone(), status);
    };
    note(&container, LocalizationState::Pending, None);
    actix::spawn(async move {
        match fetch(&node, &container, &link).await {
            Ok(()) => note(&container, LocalizationState::Completed, None),
            Err(cause) => note(&container, LocalizationState::Failed, Some(cause.to_string())),
        }
    });
}

async fn fetch(node: &NodeManager, container: &Container, link: &ResourceLink) -> io::Result<()> {
    let owner = node.context.apps.get(&container.id.app()).map(|owner| owner.clone());
    let ([disks, _], work_dir) = (node.health.borrow().usable(), container.record().work_dir.clone());
    let (Some(owner), Some(work_dir), Some(root)) = (owner, work_dir, disks.first()) else {
        return Err(io::Error::other("The node has no usable disk."));
    };
    let tokens =
        node.apps.borrow().get(&container.id.app()).map(|app| app.tokens.clone()).unwrap_or_default();
    let requester = Requester::new(&node.context, &owner, &container.record().token, &tokens);
    container.change(|record| record.resources.push(requester.key(&link.resource)));
    node.save(container);
    let target = node.cache.get(&link.resource, &requester, root).await.map_err(io::Error::other)?;
    if !container.is_live() {
        return Err(io::Error::other("The container has ended."));
    }
    let path = work_dir.join(&link.name);
    let make =
        || fs::create_dir_all(path.parent().unwrap_or(&work_dir)).and_then(|()| symlink(target, &path));
    owner.account.run_as(make).map_err(with_path(&link.name))
}
