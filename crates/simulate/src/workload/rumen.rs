//! Reads a Rumen trace of MapReduce job history, which Hadoop's scheduler load simulator also takes.

use heddle_api::text::counted;
use heddle_policy::{Millis, Name};
use serde::Deserialize;

use super::records::JsonRecords;
use super::sls::{Builder, MAP_PRIORITY, TaskGroup};
use super::{Job, Workload, WorkloadError, amount};

const REDUCE_PRIORITY: i32 = 10;
const USUAL_MB: i64 = 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Logged {
    #[serde(rename = "jobID")]
    id: String,
    user: Option<Name>,
    queue: Option<Name>,
    submit_time: Millis,
    #[serde(default, rename = "jobMapMB")]
    map_mb: i64,
    #[serde(default, rename = "jobReduceMB")]
    reduce_mb: i64,
    #[serde(default)]
    map_tasks: Vec<LoggedTask>,
    #[serde(default)]
    reduce_tasks: Vec<LoggedTask>,
}

#[derive(Deserialize)]
struct LoggedTask {
    #[serde(default)]
    attempts: Vec<Attempt>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attempt {
    start_time: i64,
    finish_time: i64,
    host_name: Option<String>,
}

pub fn read(records: JsonRecords<'_>) -> Result<Workload, WorkloadError> {
    let (mut builder, mut never_ran) = (Builder::default(), 0_usize);
    for record in records {
        let record = record?;
        let Logged { id, user, queue, submit_time, map_mb, reduce_mb, map_tasks, reduce_tasks } =
            record.parse()?;
        let mut steps = Vec::new();
        for (tasks, is_reduce, mb) in [(map_tasks, false, map_mb), (reduce_tasks, true, reduce_mb)] {
            for mut task in tasks {
                let ran = task.attempts.pop().filter(|last| (1..last.finish_time).contains(&last.start_time));
                never_ran += usize::from(ran.is_none());
                steps.extend(ran.map(|last| TaskGroup {
                    is_reduce,
                    delay: 0,
                    priority: if is_reduce { REDUCE_PRIORITY } else { MAP_PRIORITY },
                    size: (if mb > 0 { mb } else { USUAL_MB }, 1),
                    count: 1,
                    lasts: last.finish_time.abs_diff(last.start_time),
                    host: last.host_name.filter(|host| !host.is_empty()),
                }));
            }
        }
        let [user, queue] = [user, queue].map(|name| name.unwrap_or_else(|| "default".into()));
        let job =
            Job { id, user, queue, am: Some(amount(USUAL_MB, 1)), submitted: submit_time, ..Job::default() };
        builder.add(job, steps, 1).map_err(|why| record.locate(why))?;
    }
    let mut workload = builder.finish("a Rumen trace", None);
    workload.estimates.push(
        "Containers: each task runs for as long as its last attempt did, and prefers that attempt's host. It takes \
         1 GiB unless its job gives a size, as does each ApplicationMaster."
            .to_owned(),
    );
    workload
        .estimates
        .extend((never_ran > 0).then(|| format!("Left out: {} that never ran.", counted(never_ran, "task"))));
    Ok(workload)
}
