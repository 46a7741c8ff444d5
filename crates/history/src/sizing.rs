//! The size that a job's containers should have, and the settings that give it.

use heddle_actors::cluster::AppDetails;
use heddle_api::model::WasteRow;
use heddle_policy::config::SchedulerConfig;

/// Above the highest peak.
const HEADROOM: f64 = 1.2;
/// A container that was killed never showed its peak.
const GROWTH_AFTER_A_KILL: f64 = 1.5;
const NEAR_LIMIT: f64 = 0.9;
const MB_STEP: u64 = 128;
/// Spark adds a tenth to its heap, and at least this.
const SPARK_OVERHEAD: i64 = 384;
/// Spark and Flink refuse to start in less.
const SMALLEST_JVM: i64 = 1024;
const REDUCE_PRIORITY: i32 = 10;

/// Fills in the advice from the row's figures.
pub(crate) fn advise(row: &mut WasteRow, config: &SchedulerConfig) {
    let kind = row.kind.to_uppercase();
    row.near_limit = row.memory_kills > 0 || row.peak_mb as f64 >= row.mb as f64 * NEAR_LIMIT;
    let needed = (row.peak_mb as f64 * HEADROOM).max(if row.memory_kills > 0 {
        row.mb as f64 * GROWTH_AFTER_A_KILL
    } else {
        0.0
    });
    let least = config.min_allocation.mb().max(if kind == "SPARK" || kind.contains("FLINK") {
        SMALLEST_JVM.min(row.mb)
    } else {
        1
    });
    let mb = (needed.ceil() as u64)
        .next_multiple_of(MB_STEP)
        .max(least as u64)
        .next_multiple_of(config.increment.mb().max(1) as u64);
    let largest = if row.near_limit { config.max_allocation.mb().max(row.mb) } else { row.mb };
    row.suggested_mb = (mb as i64).min(largest);
    // More vcores cure no failure, and a JVM's start takes all that there are.
    row.suggested_vcores =
        (row.peak_vcores.ceil() as i64).max(config.min_allocation.vcores()).max(1).min(row.vcores);

    let heap = (row.suggested_mb - SPARK_OVERHEAD).min(row.suggested_mb * 10 / 11);
    let (mb, vcores) = (row.suggested_mb, row.suggested_vcores);
    let (memory, cpu) = match (&*kind, row.is_am) {
        ("SPARK", true) => (format!("spark.driver.memory={heap}m"), "spark.driver.cores="),
        ("SPARK", false) => (format!("spark.executor.memory={heap}m"), "spark.executor.cores="),
        ("MAPREDUCE", true) => {
            (format!("yarn.app.mapreduce.am.resource.mb={mb}"), "yarn.app.mapreduce.am.resource.cpu-vcores=")
        }
        ("MAPREDUCE", false) if row.priority == REDUCE_PRIORITY => {
            (format!("mapreduce.reduce.memory.mb={mb}"), "mapreduce.reduce.cpu.vcores=")
        }
        ("MAPREDUCE", false) => (format!("mapreduce.map.memory.mb={mb}"), "mapreduce.map.cpu.vcores="),
        ("APACHE FLINK", true) => (format!("jobmanager.memory.process.size={mb}m"), "yarn.appmaster.vcores="),
        ("APACHE FLINK", false) => {
            (format!("taskmanager.memory.process.size={mb}m"), "yarn.containers.vcores=")
        }
        ("TEZ", true) => (format!("tez.am.resource.memory.mb={mb}"), "tez.am.resource.cpu.vcores="),
        ("TEZ", false) => (format!("tez.task.resource.memory.mb={mb}"), "tez.task.resource.cpu.vcores="),
        (AppDetails::COMMAND, _) => (format!("--mb={mb}"), "--vcores="),
        _ => return,
    };
    row.settings =
        [(mb != row.mb).then_some(memory), (vcores != row.vcores).then(|| format!("{cpu}{vcores}"))]
            .into_iter()
            .flatten()
            .collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advised(kind: &str, mb: i64, peak_mb: i64, memory_kills: i64) -> (i64, bool, String) {
        let mut row = WasteRow {
            kind: kind.into(),
            priority: 20,
            mb,
            vcores: 1,
            peak_mb,
            memory_kills,
            ..WasteRow::default()
        };
        advise(&mut row, &SchedulerConfig::fifo());
        (row.suggested_mb, row.near_limit, row.settings.join(" "))
    }

    #[test]
    fn a_size_leaves_a_fifth_above_the_peak_and_is_one_that_the_scheduler_gives() {
        assert_eq!(advised("SPARK", 8192, 1700, 0), (2048, false, "spark.executor.memory=1664m".into()));
        assert_eq!(advised("SPARK", 8192, 4000, 0), (5120, false, "spark.executor.memory=4654m".into()));
        assert_eq!(advised("MAPREDUCE", 4096, 100, 0), (1024, false, "mapreduce.map.memory.mb=1024".into()));
        assert_eq!(advised("YARN", 4096, 100, 0), (1024, false, String::new()));
    }

    #[test]
    fn only_a_job_near_its_limit_is_told_to_grow_and_never_beyond_the_largest_container() {
        assert_eq!(advised("MAPREDUCE", 2048, 1800, 0), (2048, false, String::new()));
        assert_eq!(
            advised("Apache Flink", 2048, 1900, 0),
            (3072, true, "taskmanager.memory.process.size=3072m".into())
        );
        assert_eq!(advised("COMMAND", 2048, 100, 1), (3072, true, "--mb=3072".into()));
        assert_eq!(advised("COMMAND", 8192, 8192, 1), (8192, true, String::new()));
    }
}
