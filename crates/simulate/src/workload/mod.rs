//! A workload to replay, whichever kind of file it came from.

mod hadoop;
mod history;
mod own;
mod records;
mod rumen;
mod sls;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use heddle_api::model::Amount;
use heddle_policy::{Millis, Name, NodeId};
use records::Records;

const MAX_FILE_BYTES: u64 = 8 << 30;
const MAX_JOBS: usize = 5_000_000;
const MAX_CONTAINERS: usize = 100_000_000;
pub const MAX_NODES: usize = 200_000;
/// No time in a workload is longer, nor further from its start.
const MAX_SPAN: Millis = 400 * 86_400_000;
/// How often an AM calls, where the file does not say.
const USUAL_POLL: Millis = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct Unreadable {
    file: PathBuf,
    cause: String,
}

#[derive(Debug, Default)]
pub struct Workload {
    /// What kind of file it was.
    pub source: &'static str,
    /// What the file did not say, and how that was made up for.
    pub estimates: Vec<String>,
    pub nodes: Vec<Machine>,
    /// Each with whether it is exclusive.
    pub labels: BTreeMap<Name, bool>,
    /// In order of submission, the first at time zero.
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug)]
pub struct Machine {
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
    pub submitted: Millis,
    /// The time between its AM's calls.
    pub poll: Millis,
    pub shapes: Vec<Shape>,
    pub batches: Vec<Batch>,
    /// How long it goes on after its last container has ended.
    pub lingers: Millis,
}

/// A kind of container that a job asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub priority: i32,
    pub size: Amount,
    pub label: Option<Name>,
    /// False binds it to the hosts and racks that its batches name.
    pub relax: bool,
}

/// What an AM asks for in one call.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub cue: Cue,
    pub tasks: Vec<Task>,
    pub places: Vec<Place>,
    pub gang: Option<u32>,
}

/// A batch follows the one before it, once the job has got this far and `delay` has passed. So a job that is
/// served more slowly also asks more slowly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cue {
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
pub struct Place {
    pub shape: usize,
    pub location: Name,
    pub count: u32,
    pub relax: bool,
}

fn amount(mb: i64, vcores: i64) -> Amount {
    Amount { mb, vcores, other: BTreeMap::new() }
}

impl Machine {
    pub fn new(host: &str, rack: &str, size: Amount) -> Self {
        let id = NodeId { host: host.into(), port: crate::USUAL_PORT };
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
                io::ErrorKind::UnexpectedEof => "The compressed file is truncated.".to_owned(),
                _ => cause.to_string(),
            })?;
            let bytes = bytes.ok_or("The file holds more than 8 GiB.")?;
            Self::parse(&encoding_rs::UTF_8.decode(&bytes).0)
        };
        read().map_err(|cause| Unreadable { file: file.to_owned(), cause })
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        const KINDS: &str =
            "a trace from `heddle trace`, a JSON reply of /ws/v1/cluster/apps, or an SLS or Rumen trace";
        let first = Records::of(text).next().ok_or_else(|| format!("The file is empty. Give {KINDS}."))?;
        let first = first.map_err(|cause| {
            if text.trim_start().starts_with('{') { cause } else { format!("{cause} Give {KINDS}.") }
        })?;
        let keys: BTreeMap<String, serde::de::IgnoredAny> = first.parse().unwrap_or_default();
        let has = |key: &str| keys.contains_key(key);
        let mut workload = if has("heddleTrace") {
            own::read(Records::of(text))?
        } else if has("apps") {
            hadoop::read(Records::of(text))?
        } else if keys.keys().any(|key| ["job.", "am.", "num."].iter().any(|start| key.starts_with(start))) {
            sls::read(Records::of(text))?
        } else if has("jobID") {
            rumen::read(Records::of(text))?
        } else if has("workloads") {
            return Err(first
                .fault(format!("This is a recipe for SLS's SYNTH generator, and no trace. Give {KINDS}.")));
        } else {
            return Err(first.fault(format!("This does not begin {KINDS}.")));
        };
        if workload.nodes.is_empty() || workload.nodes.len() > MAX_NODES {
            return Err(format!(
                "A workload has from 1 to {MAX_NODES} nodes, and this has {}.",
                workload.nodes.len()
            ));
        }
        workload.jobs.sort_by_key(|job| job.submitted);
        let start = workload.jobs.first().ok_or("The file has no application to replay.")?.submitted;
        for (number, job) in workload.jobs.iter_mut().enumerate() {
            (job.number, job.submitted) = (number, job.submitted - start);
            for name in [&mut job.user, &mut job.queue].into_iter().chain(&mut job.groups) {
                *name = name.trim().into();
            }
            let tasks = job.batches.iter().flat_map(|batch| batch.tasks.iter().map(|task| task.lasts));
            let mut times =
                tasks.chain(job.batches.iter().map(|it| it.cue.delay)).chain([job.submitted, job.lingers]);
            if times.any(|time| time > MAX_SPAN) {
                return Err(format!("{} starts over 400 days after the first, or lasts that long.", job.id));
            }
        }
        Ok(workload)
    }

    /// Without the AMs'.
    pub fn tasks(&self) -> usize {
        self.jobs.iter().map(Job::tasks).sum()
    }

    /// The workload's own nodes as far as they go, and then more like them.
    pub fn cluster(&self, nodes: Option<usize>, mb: Option<i64>, vcores: Option<i64>) -> Vec<Machine> {
        let machine = |(at, own): (usize, &Machine)| {
            let size = Amount {
                mb: mb.unwrap_or(own.size.mb),
                vcores: vcores.unwrap_or(own.size.vcores),
                ..own.size.clone()
            };
            let host =
                if at < self.nodes.len() { own.id.host.clone() } else { format!("added-node-{at}").into() };
            Machine { id: NodeId { host, ..own.id }, size, ..own.clone() }
        };
        self.nodes.iter().cycle().take(nodes.unwrap_or(self.nodes.len())).enumerate().map(machine).collect()
    }
}

/// Counts jobs and containers before they are made, since one record can stand for any number.
#[derive(Default)]
struct Allowance {
    jobs: usize,
    containers: usize,
}

impl Allowance {
    fn take(&mut self, jobs: usize, containers: usize) -> Result<(), String> {
        self.jobs = self.jobs.saturating_add(jobs);
        self.containers = self.containers.saturating_add(containers);
        if self.jobs > MAX_JOBS {
            Err(format!("A workload has at most {MAX_JOBS} applications."))
        } else if self.containers > MAX_CONTAINERS {
            Err(format!("A workload has at most {MAX_CONTAINERS} containers."))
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
