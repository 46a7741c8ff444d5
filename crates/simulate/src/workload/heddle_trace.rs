//! Reads a trace that Heddle recorded.

use heddle_api::text::counted;
use heddle_policy::request::AskKey;
use heddle_policy::{AppId, ContainerId, Millis, Name};
use rustc_hash::FxHashMap;

use super::history::{History, TracedContainer};
use super::records::JsonRecords;
use super::{NodeSpec, SizeCounter, Workload, WorkloadError};
use crate::node_names::node_id;
use crate::trace;
use crate::trace::{Record, VERSION};

#[derive(Default)]
struct Reader {
    workload: Workload,
    /// Each node's position, and whether it is there now.
    nodes: FxHashMap<Name, (usize, bool)>,
    present: usize,
    most_present: usize,
    apps: FxHashMap<AppId, History>,
    /// Each one's position among its application's containers.
    containers: FxHashMap<ContainerId, usize>,
    size_counter: SizeCounter,
    cut_short: usize,
    is_by_app: bool,
    now: Millis,
}

impl Reader {
    /// Times never go back, so that no span is negative.
    fn at(&mut self, at: Millis) -> Millis {
        self.now = self.now.max(at);
        self.now
    }

    fn app(&mut self, id: AppId) -> Result<&mut History, WorkloadError> {
        self.apps.get_mut(&id).ok_or(WorkloadError::UnknownApp(id))
    }

    fn traced(&mut self, id: ContainerId) -> Option<&mut TracedContainer> {
        self.apps.get_mut(&id.app())?.containers.get_mut(*self.containers.get(&id)?)
    }

    fn take(&mut self, record: Record) -> Result<(), WorkloadError> {
        match record {
            Record::HeddleTrace { version: VERSION, .. } if self.nodes.is_empty() && self.apps.is_empty() => {
            }
            Record::HeddleTrace { version: VERSION, .. } => {
                return Err(WorkloadError::SecondTrace);
            }
            Record::HeddleHistory { version: VERSION } => self.is_by_app = true,
            Record::Estimate { sentence } => self.workload.estimates.push(heddle_api::text::plain(&sentence)),
            Record::HeddleTrace { version, .. } | Record::HeddleHistory { version } => {
                return Err(WorkloadError::TraceVersion(version));
            }
            Record::Label { label, exclusive, .. } => drop(self.workload.labels.insert(label, exclusive)),
            Record::Node { node, rack, size, label, on_ask, .. } => {
                let spec = NodeSpec { id: node_id(&node), rack, size, label, takes_work_on_ask: on_ask };
                let nodes = &mut self.workload.nodes;
                let (position, is_there) = self.nodes.entry(node).or_insert((nodes.len(), false));
                self.present += usize::from(!std::mem::replace(is_there, true));
                self.most_present = self.most_present.max(self.present);
                match nodes.get_mut(*position) {
                    Some(known) => *known = spec,
                    None => nodes.push(spec),
                }
            }
            Record::NodeGone { node, .. } => {
                let was_there =
                    self.nodes.get_mut(&node).is_some_and(|(_, is_there)| std::mem::take(is_there));
                self.present -= usize::from(was_there);
            }
            Record::App(app) => {
                self.size_counter.take(1, 0)?;
                if self.is_by_app {
                    self.now = app.at;
                }
                let (id, at) = (app.app, self.at(app.at));
                self.apps.entry(id).or_insert_with(|| History::new(trace::App { at, ..*app }));
            }
            Record::Call { at, app, pause, asks, gang } => {
                let at = self.at(at);
                self.app(app)?.call(at, pause, asks, gang);
            }
            Record::Grant { at, container, am: true, .. } => {
                let at = self.at(at);
                self.app(container.app())?.started.get_or_insert(at);
            }
            Record::Grant { at, container, size, priority, request_id, .. } => {
                self.size_counter.take(0, 1)?;
                let at = self.at(at);
                let position = self.app(container.app())?.grant(at, AskKey { priority, request_id }, size);
                self.containers.insert(container, position);
            }
            Record::Preempt { at, container } => {
                let at = self.at(at);
                if let Some((history, &task)) =
                    self.apps.get_mut(&container.app()).zip(self.containers.get(&container))
                {
                    history.preempt(at, task);
                }
            }
            Record::End { at, container } => {
                let at = self.at(at);
                self.traced(container).into_iter().for_each(|traced| traced.ended = Some(at));
                self.containers.remove(&container);
            }
            Record::AppGone { at, app } => {
                let at = self.at(at);
                let history = self.apps.remove(&app);
                self.cut_short += history.as_ref().map_or(0, History::cut_short);
                self.workload.jobs.extend(history.map(|history| history.into_job(at)));
            }
            Record::Time { at } | Record::Stop { at, .. } => drop(self.at(at)),
        }
        Ok(())
    }

    fn finish(mut self, why: Option<String>) -> Workload {
        let estimates = &mut self.workload.estimates;
        estimates.extend(why.map(|why| format!("The recording ended early: {why}.")));
        if !self.apps.is_empty() {
            let unmet: u64 = self.apps.values().map(History::unmet).sum();
            estimates.push(format!(
                "{} had not ended when the recording did. What ran then is taken to have ended then, and {} that \
                 had not been granted are left out.",
                counted(self.apps.len(), "application"),
                counted(unmet, "container"),
            ));
        }
        let cut_short = self.cut_short + self.apps.values().map(History::cut_short).sum::<usize>();
        if cut_short > 0 {
            let containers = counted(cut_short, "preempted container");
            estimates.push(format!(
                "{containers} never ran again. Each is taken to need only the time that it had."
            ));
        }
        if self.workload.nodes.len() > self.most_present {
            estimates.push(
                "Nodes came and went. The replay keeps as many as there were at once, throughout.".into(),
            );
            self.workload.nodes.truncate(self.most_present);
        }
        self.workload.jobs.extend(self.apps.into_values().map(|history| history.into_job(self.now)));
        self.workload.jobs.sort_by(|a, b| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)));
        Workload {
            source: if self.is_by_app { "the server's history" } else { "a Heddle trace" },
            ..self.workload
        }
    }
}

pub fn read(mut records: JsonRecords<'_>) -> Result<Workload, WorkloadError> {
    let (mut reader, mut last) = (Reader::default(), None);
    while let Some(record) = records.next().transpose()? {
        let parsed: Record = record.parse()?;
        let stop = if let Record::Stop { why, .. } = &parsed { Some(why.clone()) } else { None };
        reader.take(parsed).map_err(|why| record.locate(why))?;
        if let Some(why) = stop {
            return match records.next().transpose()? {
                Some(more) => Err(more.locate(WorkloadError::AfterStop)),
                None => Ok(reader.finish(why)),
            };
        }
        last = Some(record);
    }

    Err(last.map_or(WorkloadError::NoStop, |last| last.locate(WorkloadError::NoStop)))
}
