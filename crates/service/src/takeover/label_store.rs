//! Hadoop's label store: a mirror of all labels, and a log of the edits since.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use heddle_actors::cluster::Labels;
use heddle_conf::{LabelFolder, Loaded, login};
use heddle_convert::{put_node, read_node};
use heddle_files::{FileSystem, User};
use heddle_policy::{Name, NodeId};
use heddle_wire::frame::take_delimited;
use heddle_wire::{Message, messages as pb};

use crate::service::{Service, blocking};

const MIRRORS: [&str; 2] = ["nodelabel.mirror", "nodelabel.mirror.old"];
const EDIT_LOG: &str = "nodelabel.editlog";
const ADD: i32 = 0;
const REPLACE: i32 = 1;
const REMOVE: i32 = 2;
const MAX_FILE_BYTES: u64 = 256 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(30);

struct LabelStore {
    files: Arc<dyn FileSystem>,
    folder: PathBuf,
}

/// Anybody may make a folder in `/tmp`, so the default one counts only if it is this account's.
pub fn label_folder(loaded: &Loaded) -> Option<String> {
    match loaded.server.hadoop_stores.labels.clone()? {
        LabelFolder::Named(address) => Some(address),
        LabelFolder::Default => {
            let folder = format!("/tmp/hadoop-yarn-{}/node-labels", login::name()?);
            let is_own = |path: &Path| {
                path.symlink_metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw())
            };
            Path::new(&folder).ancestors().take(2).all(is_own).then(|| format!("file://{folder}"))
        }
    }
}

impl LabelStore {
    fn open(loaded: &Loaded, user: &User) -> io::Result<Option<Self>> {
        let opened = label_folder(loaded).map(|address| super::open(loaded, &address, user)).transpose()?;
        Ok(opened.map(|(files, location)| Self { files, folder: location.path }))
    }

    fn file(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.folder.join(name);
        self.files.find(&path)?.map(|status| self.files.read_whole(&path, status, MAX_FILE_BYTES)).transpose()
    }

    fn mirror(&self) -> io::Result<Option<Labels>> {
        let Some(bytes) = MIRRORS.iter().find_map(|name| self.file(name).transpose()).transpose()? else {
            return Ok(None);
        };
        let mut rest = &bytes[..];
        let declared = apply(Labels::default(), ADD, take_delimited(&mut rest).map_err(io::Error::other)?)?;
        match rest.is_empty() {
            true => Ok(Some(declared)),
            false => apply(declared, REPLACE, take_delimited(&mut rest).map_err(io::Error::other)?).map(Some),
        }
    }
}

fn apply(labels: Labels, operation: i32, request: &[u8]) -> io::Result<Labels> {
    let changed = match operation {
        ADD => {
            let request = pb::AddToClusterNodeLabelsRequest::decode(request)?;
            let bare = request.deprecated_node_labels.iter().filter(|_| request.node_labels.is_empty());
            let named = request.node_labels.iter().map(|label| (&label.name, label.is_exclusive));
            let all =
                named.chain(bare.map(|name| (name, true))).map(|(name, it)| (Name::from(name.trim()), it));
            labels.declaring(&Vec::from_iter(all))
        }
        REMOVE => {
            let names = pb::RemoveFromClusterNodeLabelsRequest::decode(request)?.node_labels;
            labels.removing(&Vec::from_iter(names.iter().map(|name| Name::from(name.trim()))))
        }
        REPLACE => {
            let entries = pb::ReplaceLabelsOnNodeRequest::decode(request)?.node_to_labels.into_iter();
            let read =
                |it: pb::NodeIdToLabels| Ok((read_node(&it.node_id)?, it.node_labels.concat().trim().into()));
            entries.map(read).collect::<Result<Vec<(NodeId, Name)>, _>>().and_then(|mut assigned| {
                // A host's label would otherwise replace those of its nodes.
                assigned.sort();
                labels.assigning(&assigned)
            })
        }
        unknown => return Err(io::Error::other(format!("{EDIT_LOG} has the unknown operation {unknown}"))),
    };
    changed.map_err(|why| io::Error::other(why.message))
}

/// `None` if Hadoop has stored none. It blocks.
pub(super) fn read(loaded: &Loaded, user: &User) -> io::Result<Option<Labels>> {
    let Some(store) = LabelStore::open(loaded, user)? else { return Ok(None) };
    let (mirror, edits) = (store.mirror()?, store.file(EDIT_LOG)?);
    if mirror.is_none() && edits.is_none() {
        return Ok(None);
    }
    let (mut labels, mut rest) = (mirror.unwrap_or_default(), edits.as_deref().unwrap_or_default());
    // An edit that is cut short was never acknowledged.
    while let Some((operation, mut after)) = rest.split_first_chunk()
        && let Ok(request) = take_delimited(&mut after)
    {
        (labels, rest) = (apply(labels, i32::from_be_bytes(*operation), request)?, after);
    }
    if loaded.server.lifecycle.nodes_label_themselves {
        labels.assigned.clear();
    }
    Ok(Some(labels))
}

/// The edits that lead from the mirror to `labels`.
fn edit_log(mirror: &Labels, labels: &Labels) -> Vec<u8> {
    fn edit(operation: i32, request: impl Message) -> Vec<u8> {
        [&operation.to_be_bytes()[..], &request.encode_length_delimited_to_vec()].concat()
    }
    let label =
        |(name, &is_exclusive): (&Name, &bool)| pb::NodeLabel { name: name.to_string(), is_exclusive };
    // Hadoop applies one request's entries in no order, so hosts and their nodes go apart.
    let assign = |of_hosts: bool| {
        let assigned = labels.assigned.iter().filter(|(node, _)| (node.port == 0) == of_hosts);
        let entries = assigned.map(|(node, label)| pb::NodeIdToLabels {
            node_id: put_node(node),
            node_labels: Vec::from_iter((!label.is_empty()).then(|| label.to_string())),
        });
        edit(
            REPLACE,
            pb::ReplaceLabelsOnNodeRequest {
                node_to_labels: entries.collect(),
                fail_on_unknown_nodes: false,
            },
        )
    };
    let node_labels = mirror.declared.keys().map(Name::to_string).collect();
    let declared = labels.declared.iter().map(label).collect();
    [
        edit(REMOVE, pb::RemoveFromClusterNodeLabelsRequest { node_labels }),
        edit(ADD, pb::AddToClusterNodeLabelsRequest { node_labels: declared, ..Default::default() }),
        assign(true),
        assign(false),
    ]
    .concat()
}

/// Only the log is replaced, so the store is whole at every moment.
fn write(service: &Service, labels: &Labels) -> io::Result<()> {
    let Some(store) = LabelStore::open(&service.loaded(), &User::daemon(service.security.initiator()))?
    else {
        return Ok(());
    };
    if store.files.find(&store.folder)?.is_none() {
        store.files.make_folder(&store.folder, 0o755)?;
    }
    let edits = edit_log(&store.mirror()?.unwrap_or_default(), labels);
    service.cluster.require_leading().map_err(|why| io::Error::other(why.message))?;
    store.files.replace(&store.folder.join(EDIT_LOG), &edits)
}

impl Service {
    /// With failover, writes the labels in force there. Heddle's own store has them already.
    pub(crate) async fn share_labels(self: &Arc<Self>) {
        let mut shared = self.shared_labels.lock().await;
        let (service, labels) = (self.clone(), self.cluster.labels());
        if self.election.is_none() || shared.as_ref() == Some(&labels) {
            return;
        }
        match blocking(move || write(&service, &labels).map(|()| labels)).await {
            Ok(Err(why)) => tracing::error!(
                "Hadoop would take over with older labels, since its store cannot be written: {why}"
            ),
            written => *shared = written.ok().and_then(Result::ok),
        }
    }

    /// It never returns.
    pub async fn keep_sharing_labels(self: Arc<Self>) {
        loop {
            self.share_labels().await;
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edits_lead_from_any_mirror_to_the_labels_in_force() {
        let labels = |declared: &[(&str, bool)], assigned: &[(&str, &str)]| Labels {
            declared: declared.iter().map(|&(name, it)| (name.into(), it)).collect(),
            assigned: assigned.iter().map(|&(node, label)| (node.parse().unwrap(), label.into())).collect(),
        };
        let mirror = labels(&[("old", true), ("gpu", true)], &[("a:0", "old"), ("b:1", "gpu")]);
        let wanted = labels(&[("gpu", false), ("ssd", true)], &[("b:0", "ssd"), ("b:2", "gpu"), ("b:3", "")]);

        let edits = edit_log(&mirror, &wanted);

        let (mut replayed, mut rest) = (mirror, &edits[..]);
        while let Some((operation, mut after)) = rest.split_first_chunk() {
            let request = take_delimited(&mut after).unwrap();
            (replayed, rest) = (apply(replayed, i32::from_be_bytes(*operation), request).unwrap(), after);
        }
        assert_eq!(replayed, wanted);
    }
}
