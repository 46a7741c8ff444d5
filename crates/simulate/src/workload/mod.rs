//! A workload to replay, whichever kind of file it came from.

mod error;
mod hadoop;
mod heddle_trace;
mod history;
mod limits;
mod records;
mod rumen;
mod sls;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use error::WorkloadError;
use flate2::read::MultiGzDecoder;
use heddle_api::model::Amount;
use heddle_policy::{Millis, Name, NodeId};
pub use limits::MAX_NODES;
use limits::{MAX_CONTAINERS, MAX_FILE_BYTES, MAX_JOBS, MAX_SPAN};
use records::JsonRecords;

/// How often an AM calls, where the file does not say.
const USUAL_POLL: Millis = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct Unreadable {
    file: PathBuf,
    cause: WorkloadError,
}

#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// What kind of file it was.
    pub source: &'static str,
    /// What the file did not say, and how that was made up for.
    pub estimates: Vec<String>,
    pub nodes: Vec<NodeSpec>,
    /// Each with whether it is exclusive.
    pub labels: BTreeMap<Name, bool>,
    /// In order of submission, the first at time zero.
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug)]
pub struct NodeSpec {
    pub id: NodeId,
    pub rack: Name,
    pub size: Amount,
    pub label: Name,
    pub takes_work_on_ask: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    /// Its position in the workload.
    pub number: usize,
    /// What messages call it.
    pub id: String,
    pub name: Name,
    pub user: Name,
    pub groups: Vec<Name>,
    /// The queue that its figures count for.
    pub queue: Name,
    /// The queue that it named, where that is known.
    pub asked_for: Option<Name>,
    pub priority: Option<i32>,
    pub lifetime_seconds: Option<u64>,
    pub label: Option<Name>,
    /// `None` for an unmanaged AM.
    pub am: Option<Amount>,
    pub am_label: Option<Name>,
    pub is_command: bool,
    pub submitted: Millis,
    /// The time between its AM's calls.
    pub poll: Millis,
    pub shapes: Vec<RequestShape>,
    pub batches: Vec<Batch>,
    /// How long it goes on after its last container has ended.
    pub finish_delay: Millis,
}

/// A kind of container that a job asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestShape {
    pub priority: i32,
    pub size: Amount,
    pub label: Option<Name>,
    /// False binds it to the hosts and racks that its batches name.
    pub relax: bool,
}

/// What an AM asks for in one call.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub trigger: Trigger,
    pub tasks: Vec<Task>,
    pub places: Vec<LocalityAsk>,
    pub gang: Option<u32>,
}

/// A batch follows the one before it, once the job has got this far and `delay` has passed. So a job that is
/// served more slowly also asks more slowly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trigger {
    pub received: usize,
    pub ended: usize,
    pub delay: Millis,
}

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub shape: usize,
    /// From its grant.
    pub lasts: Millis,
}

/// How many containers of a shape are wanted on a host or in a rack.
#[derive(Clone, Debug)]
pub struct LocalityAsk {
    pub shape: usize,
    pub location: Name,
    pub count: u32,
    pub relax: bool,
}

fn amount(mb: i64, vcores: i64) -> Amount {
    Amount { mb, vcores, other: BTreeMap::new() }
}

impl NodeSpec {
    pub fn new(host: &str, rack: &str, size: Amount) -> Self {
        let id = NodeId { host: host.into(), port: crate::node_names::USUAL_PORT };
        Self { id, rack: rack.into(), size, label: Name::default(), takes_work_on_ask: false }
    }
}

impl Job {
    /// Without its AM's.
    pub fn tasks(&self) -> usize {
        self.batches.iter().map(|batch| batch.tasks.len()).sum()
    }
}

/// `None` beyond the limit. As in Hadoop, the name says whether the file is compressed.
fn contents(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    if file.metadata()?.len() > limit {
        return Ok(None);
    }
    let is_packed = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz"));
    let source: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    let length = source.take(limit + 1).read_to_end(&mut bytes)?;
    Ok((length as u64 <= limit).then_some(bytes))
}

impl Workload {
    /// The first record tells the kind of file.
    pub fn read(file: &Path) -> Result<Self, Unreadable> {
        let read = || {
            let bytes = contents(file, MAX_FILE_BYTES).map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => WorkloadError::TruncatedArchive,
                _ => WorkloadError::Io(cause),
            })?;
            let bytes = bytes.ok_or(WorkloadError::FileTooLarge)?;
            Self::parse(&encoding_rs::UTF_8.decode(&bytes).0)
        };
        read().map_err(|cause| Unreadable { file: file.to_owned(), cause })
    }

    pub fn parse(text: &str) -> Result<Self, WorkloadError> {
        let first = JsonRecords::of(text).next().ok_or(WorkloadError::Empty)?;
        let first = first.map_err(|cause| {
            if text.trim_start().starts_with('{') {
                cause
            } else {
                WorkloadError::NotAWorkload(Box::new(cause))
            }
        })?;
        let keys: BTreeMap<String, serde::de::IgnoredAny> = first.parse().unwrap_or_default();
        let has = |key: &str| keys.contains_key(key);
        let mut workload = if has("heddleTrace") || has("heddleHistory") {
            heddle_trace::read(JsonRecords::of(text))?
        } else if has("apps") {
            hadoop::read(JsonRecords::of(text))?
        } else if keys.keys().any(|key| ["job.", "am.", "num."].iter().any(|start| key.starts_with(start))) {
            sls::read(JsonRecords::of(text))?
        } else if has("jobID") || has("jobId") {
            rumen::read(JsonRecords::of(text))?
        } else if has("workloads") {
            return Err(first.locate(WorkloadError::SynthRecipe));
        } else {
            return Err(first.locate(WorkloadError::UnknownKind));
        };
        if workload.nodes.is_empty() || workload.nodes.len() > MAX_NODES {
            return Err(WorkloadError::NodeCount(workload.nodes.len()));
        }
        workload.jobs.sort_by_key(|job| job.submitted);
        let start = workload.jobs.first().ok_or(WorkloadError::NoJobs)?.submitted;
        for (number, job) in workload.jobs.iter_mut().enumerate() {
            (job.number, job.submitted) = (number, job.submitted - start);
            for name in [&mut job.user, &mut job.queue].into_iter().chain(&mut job.groups) {
                *name = name.trim().into();
            }
            let tasks = job.batches.iter().flat_map(|batch| batch.tasks.iter().map(|task| task.lasts));
            let mut times = tasks
                .chain(job.batches.iter().map(|it| it.trigger.delay))
                .chain([job.submitted, job.finish_delay]);
            if times.any(|time| time > MAX_SPAN) {
                return Err(WorkloadError::TooLong { job: job.id.clone() });
            }
        }
        Ok(workload)
    }

    /// Without the AMs'.
    pub fn tasks(&self) -> usize {
        self.jobs.iter().map(Job::tasks).sum()
    }

    /// The workload's own nodes as far as they go, and then more like them.
    pub fn cluster(&self, nodes: Option<usize>, mb: Option<i64>, vcores: Option<i64>) -> Vec<NodeSpec> {
        let spec = |(at, own): (usize, &NodeSpec)| {
            let size = Amount {
                mb: mb.unwrap_or(own.size.mb),
                vcores: vcores.unwrap_or(own.size.vcores),
                ..own.size.clone()
            };
            let host =
                if at < self.nodes.len() { own.id.host.clone() } else { format!("added-node-{at}").into() };
            NodeSpec { id: NodeId { host, ..own.id }, size, ..own.clone() }
        };
        self.nodes.iter().cycle().take(nodes.unwrap_or(self.nodes.len())).enumerate().map(spec).collect()
    }
}

/// Counts jobs and containers before they are made, since one record can stand for any number.
#[derive(Default)]
struct SizeCounter {
    jobs: usize,
    containers: usize,
}

impl SizeCounter {
    fn take(&mut self, jobs: usize, containers: usize) -> Result<(), WorkloadError> {
        self.jobs = self.jobs.saturating_add(jobs);
        self.containers = self.containers.saturating_add(containers);
        if self.jobs > MAX_JOBS {
            Err(WorkloadError::TooManyJobs)
        } else if self.containers > MAX_CONTAINERS {
            Err(WorkloadError::TooManyContainers)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_of_a_gzipped_file_is_on_what_it_unpacks_to() {
        let file = tempfile::NamedTempFile::with_suffix(".gz").unwrap();
        let mut packed = flate2::read::GzEncoder::new(io::repeat(b' ').take(5000), Default::default());
        io::copy(&mut packed, &mut file.as_file()).unwrap();
        assert_eq!(contents(file.path(), 5000).unwrap(), Some(vec![b' '; 5000]));
        assert_eq!(contents(file.path(), 4999).unwrap(), None);
    }
}
