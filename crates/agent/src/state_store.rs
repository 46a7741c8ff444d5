//! What a restarted agent must know, as one small file for each application and container.
//!
//! It has to outlive the process and not the machine, so nothing is flushed to the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

use heddle_wire::Message;
use heddle_wire::messages::{ContainerLaunchContext, ContainerTokenIdentifier, LogAggregationContext, Token};
use rustix::process::geteuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cache;
use crate::cgroups::Cgroup;
use crate::container_exit::ContainerExit;
use crate::context::AppOwner;
use crate::docker::ImageRun;
use crate::folders::{children, with_path};
use crate::process_tag::ProcessTag;
use crate::processes::ProcessId;
use crate::retry::Retry;

#[derive(Clone)]
pub struct NmStateStore(PathBuf);

/// A node is known by its ports, so those that the system chose are taken again.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Ports {
    pub rpc: u16,
    pub http: u16,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NmAppRecord {
    #[serde(rename = "tenant")]
    pub owner: AppOwner,
    pub service_data: BTreeMap<String, Vec<u8>>,
    /// For each attempt, the id and bytes of the key that it last started a container with.
    pub keys: BTreeMap<u32, (i32, Vec<u8>)>,
    pub ended_at: Option<u64>,
    #[serde(default)]
    pub logs: AppLogRecord,
    /// For its logs, and for files that a running container asks for.
    #[serde(default, with = "tokens", skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<Token>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AppLogRecord {
    /// The submission's.
    #[serde(with = "protobuf")]
    pub context: LogAggregationContext,
    /// The ended containers whose logs its policy leaves out.
    pub unwanted: BTreeSet<String>,
    pub is_uploaded: bool,
}

impl NmAppRecord {
    pub fn new(owner: AppOwner, context: LogAggregationContext) -> Self {
        let logs = AppLogRecord { context, ..AppLogRecord::default() };
        Self {
            owner,
            service_data: BTreeMap::new(),
            keys: BTreeMap::new(),
            ended_at: None,
            logs,
            tokens: Vec::new(),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NmContainerRecord {
    #[serde(rename = "grant", with = "protobuf")]
    pub token: ContainerTokenIdentifier,
    pub resources: Vec<cache::CacheKey>,
    pub gpus: Vec<u32>,
    pub cgroup: Option<Cgroup>,
    pub work_dir: Option<PathBuf>,
    pub image: Option<ImageRun>,
    /// The first process in the image, which may be no descendant of the keeper.
    pub image_process: Option<ProcessId>,
    pub retry: Option<Retry>,
    pub keeper: Option<ProcessId>,
    #[serde(rename = "mark")]
    pub tag: Option<ProcessTag>,
    /// The machine's boot in which it was accepted.
    pub boot: Option<String>,
    /// Why the agent is stopping it.
    pub stop: Option<ContainerExit>,
    pub end: Option<ContainerExit>,
}

mod protobuf {
    use heddle_wire::Message;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(message: &impl Message, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&message.encode_to_vec())
    }

    pub fn deserialize<'de, D: Deserializer<'de>, M: Message + Default>(bytes: D) -> Result<M, D::Error> {
        M::decode(&*Vec::<u8>::deserialize(bytes)?).map_err(de::Error::custom)
    }
}

mod tokens {
    use heddle_wire::messages::Token;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(tokens: &[Token], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(tokens.iter().map(Token::to_text))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(texts: D) -> Result<Vec<Token>, D::Error> {
        Vec::<String>::deserialize(texts)?
            .iter()
            .map(|text| Token::from_text(text).map_err(de::Error::custom))
            .collect()
    }
}

impl NmStateStore {
    pub fn open(folder: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(with_path(folder))?;
        // Its records name processes to kill and folders to remove.
        if fs::metadata(folder)?.uid() != geteuid().as_raw() {
            return Err(with_path(folder)(io::Error::other("it belongs to another user")));
        }
        Ok(Self(folder.to_owned()))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Removes the launches that were saved by an agent that was killed before it saved their records.
    pub fn drop_stray_launches(&self) {
        for file in children(&self.0).filter(|file| file.extension().is_some_and(|it| it == "launch")) {
            if !file.with_extension("json").exists() {
                let _ = fs::remove_file(file);
            }
        }
    }

    fn file(&self, id: impl Display, extension: &str) -> PathBuf {
        self.0.join(format!("{id}.{extension}"))
    }

    /// Where a container's keeper writes its outcome.
    pub fn result_file(&self, id: impl Display) -> PathBuf {
        self.file(id, "result")
    }

    pub fn record_file(&self, id: impl Display) -> PathBuf {
        self.file(id, "json")
    }

    /// It exists until the container's command starts, so that a restarted agent can finish the launch.
    pub fn launch_file(&self, id: impl Display) -> PathBuf {
        self.file(id, "launch")
    }

    /// The variables of a container that runs its image's entry point.
    pub fn variables_file(&self, id: impl Display) -> PathBuf {
        self.file(id, "env")
    }

    pub fn save_launch(&self, id: impl Display, context: &ContainerLaunchContext) {
        self.write(&id, self.launch_file(&id), Ok(context.encode_to_vec()));
    }

    pub fn load_launch(&self, id: impl Display) -> Option<ContainerLaunchContext> {
        ContainerLaunchContext::decode(&*fs::read(self.launch_file(id)).ok()?).ok()
    }

    pub fn save(&self, id: impl Display, record: &impl Serialize) {
        self.write(&id, self.record_file(&id), serde_json::to_vec(record).map_err(io::Error::from));
    }

    /// A full disk is no reason to fail work that is running, so a failure is only logged.
    fn write(&self, id: impl Display, file: PathBuf, bytes: io::Result<Vec<u8>>) {
        let temporary = self.file(&id, "draft");
        let written =
            bytes.and_then(|bytes| fs::write(&temporary, bytes)).and_then(|()| fs::rename(&temporary, &file));
        if let Err(error) = written {
            let _ = fs::remove_file(temporary);
            tracing::warn!(%error, "could not write {}, so a restart may lose {id}", file.display());
        }
    }

    pub fn load<T: DeserializeOwned>(&self, id: impl Display) -> Option<T> {
        serde_json::from_slice(&fs::read(self.file(id, "json")).ok()?).ok()
    }

    /// Every record whose name is an id of this type. One that cannot be read is dropped.
    pub fn all<I: FromStr + Display, T: DeserializeOwned>(&self) -> Vec<(I, T)> {
        let names = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let ids = names.filter_map(|name| name.to_str()?.strip_suffix(".json")?.parse::<I>().ok());
        let with_record = |id: I| {
            let record = self.load(&id);
            if record.is_none() {
                tracing::warn!("the record of {id} in {} is damaged, and is dropped", self.0.display());
                self.forget(&id);
            }
            Some((id, record?))
        };
        ids.filter_map(with_record).collect()
    }

    pub fn forget(&self, id: impl Display) {
        for file in ["result", "launch", "env", "draft", "json"].map(|extension| self.file(&id, extension)) {
            let _ = fs::remove_file(file);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keeper::Outcome;

    #[test]
    fn the_first_releases_records_are_read_whole() {
        let app = r#"{"tenant": {"user": "ann", "account": {"uid": 7, "gid": 8, "groups": [8]}, "view_acl": null},
                      "service_data": {"mapreduce_shuffle": [1]}, "keys": {"1": [5, [2]]}, "ended_at": 9}"#;
        let app: NmAppRecord = serde_json::from_str(app).unwrap();
        assert_eq!(
            (&*app.owner.user, app.owner.account.uid, app.keys[&1].0, app.ended_at),
            ("ann", 7, 5, Some(9))
        );

        let container = r#"{"grant": [26, 3, 97, 110, 110], "resources": ["/cache/1"], "gpus": [0],
                            "cgroup": {"version": "Two", "cpu": "/c", "memory": "/m"},
                            "keeper": {"pid": 42, "started": 1}, "stop": null,
                            "end": {"status": -104, "diagnostics": "too large"}}"#;
        let container: NmContainerRecord = serde_json::from_str(container).unwrap();
        assert_eq!((&*container.token.app_submitter, container.resources.len()), ("ann", 1));
        assert_eq!((container.keeper.unwrap().pid, container.end.unwrap().status), (42, -104));

        assert!(matches!(serde_json::from_str(r#"{"Ok": 3}"#), Ok(Outcome::Exited(3))));
        assert!(matches!(serde_json::from_str(r#"{"Err": "no bash"}"#), Ok(Outcome::NotStarted(_))));
    }
}
