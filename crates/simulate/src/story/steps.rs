//! The format of `steps.json`. `docs/what-if.md` says what each step means.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use heddle_actors::cluster::DEFAULT_RACK;
use heddle_policy::Name;
use heddle_policy::request::ANY;
use serde::Deserialize;

use super::StoryError;

/// Resources beyond memory and vcores, by name.
pub type Declared = BTreeMap<String, i64>;

#[derive(Clone, Debug, Deserialize)]
pub struct Story {
    pub steps: Vec<Step>,
}

impl Story {
    pub fn read(file: &Path) -> Result<Self, StoryError> {
        let unreadable = |cause| StoryError::Unreadable { file: file.to_owned(), cause };
        let bytes = fs::read(file).map_err(|cause| unreadable(cause.into()))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        heddle_api::json::parse(&text).map_err(|cause| unreadable(cause.into()))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    AddNode {
        node: Name,
        #[serde(default = "default_rack")]
        rack: Name,
        mb: i64,
        vcores: i64,
        #[serde(default)]
        resources: Declared,
        label: Option<Name>,
    },
    RemoveNode {
        node: Name,
    },
    ResizeNode {
        node: Name,
        mb: i64,
        vcores: i64,
        #[serde(default)]
        resources: Declared,
    },
    NodeHealth {
        node: Name,
        healthy: bool,
    },
    Decommission {
        node: Name,
        #[serde(default)]
        graceful: bool,
        seconds: Option<u32>,
    },
    Recommission {
        node: Name,
    },
    AddLabel {
        label: Name,
        #[serde(default = "yes")]
        exclusive: bool,
    },
    RemoveLabel {
        label: Name,
    },
    LabelNode {
        node: Name,
        label: Name,
    },
    Heartbeat {
        #[serde(default = "one")]
        rounds: u32,
        nodes: Option<Vec<Name>>,
    },
    Submit(Submit),
    Ask {
        app: Name,
        #[serde(default)]
        requests: Vec<Request>,
        #[serde(default)]
        blacklist_add: Vec<Name>,
        #[serde(default)]
        blacklist_remove: Vec<Name>,
    },
    Complete {
        app: Name,
        count: usize,
    },
    Release {
        app: Name,
        count: usize,
    },
    ResizeContainer {
        app: Name,
        mb: i64,
        vcores: i64,
        #[serde(default)]
        resources: Declared,
    },
    FailAm {
        app: Name,
        exit_status: Option<i32>,
    },
    Finish {
        app: Name,
    },
    Kill {
        app: Name,
    },
    Move {
        app: Name,
        queue: Name,
    },
    SetPriority {
        app: Name,
        priority: i32,
    },
    Tick {
        seconds: u32,
    },
    Refresh {
        conf: PathBuf,
    },
    Observe {},
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submit {
    pub app: Name,
    pub user: Name,
    pub groups: Option<Vec<Name>>,
    #[serde(default)]
    pub queue: Name,
    #[serde(default)]
    pub unmanaged: bool,
    pub am_mb: Option<i64>,
    pub am_vcores: Option<i64>,
    #[serde(default)]
    pub am_resources: Declared,
    pub am_label: Option<Name>,
    pub label: Option<Name>,
    pub priority: Option<i32>,
    /// Zero or less takes the queue's default.
    pub lifetime: Option<i64>,
    pub max_attempts: Option<u32>,
    #[serde(default)]
    pub keep_containers: bool,
    #[serde(default)]
    pub tags: Vec<Name>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub priority: i32,
    #[serde(default)]
    pub id: i64,
    #[serde(default = "anywhere")]
    pub location: Name,
    pub mb: i64,
    pub vcores: i64,
    #[serde(default)]
    pub resources: Declared,
    pub count: u32,
    #[serde(default = "yes")]
    pub relax: bool,
    pub label: Option<Name>,
}

fn default_rack() -> Name {
    DEFAULT_RACK.into()
}

fn anywhere() -> Name {
    ANY.into()
}

fn yes() -> bool {
    true
}

fn one() -> u32 {
    1
}
