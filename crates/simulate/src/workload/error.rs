//! What can be wrong with a workload's file.

use std::io;

use heddle_actors::cluster::CallError;
use heddle_api::json::JsonError;
use heddle_policy::AppId;

use super::limits::{MAX_CONTAINERS, MAX_JOBS, MAX_NODES};
use crate::trace::VERSION;

const KINDS: &str =
    "a trace from `heddle trace`, a JSON reply of /ws/v1/cluster/apps, or an SLS or Rumen trace";

#[derive(Debug, thiserror::Error)]
pub enum WorkloadError {
    #[error(transparent)]
    Io(io::Error),
    #[error("The compressed file is truncated.")]
    TruncatedArchive,
    #[error("The file holds more than 8 GiB.")]
    FileTooLarge,
    #[error("The file is empty. Give {KINDS}.")]
    Empty,
    #[error("This does not begin {KINDS}.")]
    UnknownKind,
    #[error("This is a recipe for SLS's SYNTH generator, and no trace. Give {KINDS}.")]
    SynthRecipe,
    #[error("{0} Give {KINDS}.")]
    NotAWorkload(Box<Self>),
    #[error("record {number}, at line {line}: {cause}")]
    InRecord { number: usize, line: usize, cause: Box<Self> },
    #[error("{list}[{index}]: {cause}")]
    InList { list: &'static str, index: usize, cause: Box<Self> },
    #[error("The file is truncated: it ends inside this record.")]
    TruncatedRecord,
    #[error("This is not JSON: {0}.")]
    NotJson(serde_json::Error),
    #[error("{}", without_position(.0))]
    BadField(JsonError),
    #[error("A workload has from 1 to {MAX_NODES} nodes, and this has {0}.")]
    NodeCount(usize),
    #[error("It has no application to replay.")]
    NoJobs,
    #[error("A workload has at most {MAX_JOBS} applications.")]
    TooManyJobs,
    #[error("A workload has at most {MAX_CONTAINERS} containers.")]
    TooManyContainers,
    #[error("{job} starts over 400 days after the first, or lasts that long.")]
    TooLong { job: String },
    #[error("No earlier record introduces {0}.")]
    UnknownApp(AppId),
    #[error("A second trace begins here.")]
    SecondTrace,
    #[error("The trace has version {0}, and this Heddle reads version {VERSION}.")]
    TraceVersion(u32),
    #[error("This follows the trace's last record.")]
    AfterStop,
    #[error("The trace is truncated: it ends here, without its `stop` record.")]
    NoStop,
    #[error("startedTime is negative.")]
    NegativeStartTime,
    #[error("{}", .0.message)]
    BadHost(CallError),
    #[error("num.nodes must be from 1 to {MAX_NODES}.")]
    SlsNodeCount,
    #[error("A job needs job.start.ms and job.tasks.")]
    SlsIncompleteJob,
    #[error("container.priority is too large.")]
    SlsPriority,
    #[error("It needs a container.duration.ms above 0, or a container.end.ms after its container.start.ms.")]
    SlsNoDuration,
}

impl WorkloadError {
    pub(super) fn in_list(self, list: &'static str, index: usize) -> Self {
        Self::InList { list, index, cause: Box::new(self) }
    }
}

/// The parser's own line would count from the record's start.
fn without_position(error: &JsonError) -> String {
    let why = error.to_string();
    why.rsplit_once(" at line ").map_or(why.clone(), |(why, _)| format!("{why}."))
}
