//! Where an ended application's containers ran, which is how logs that were not aggregated are found.

use std::sync::Arc;

use heddle_actors::cluster::{ContainerHistory, ContainerRun};
use heddle_policy::container::{Generation, NodeInfo};
use heddle_policy::{ContainerId, NodeId};

/// Beside the AMs'.
const KEPT: usize = 100;

/// How many were left out, and each other's id, node, web port, whether it is an AM, and its exit status.
type Stored = (u64, Vec<(ContainerId, NodeId, u16, bool, Option<i32>)>);

pub(crate) fn write(ContainerHistory { runs, forgotten }: ContainerHistory) -> String {
    let kept = runs.iter().rev().enumerate().filter(|(at, run)| *at < KEPT || run.is_am).rev();
    let kept = Vec::from_iter(kept.map(|(_, run)| {
        (run.container, run.node.id.clone(), run.node.http_port, run.is_am, run.exit_status)
    }));
    let stored: Stored = (forgotten + (runs.len() - kept.len()) as u64, kept);
    serde_json::to_string(&stored).expect("it has no keys")
}

pub(crate) fn read(text: &str) -> ContainerHistory {
    let (forgotten, runs): Stored = serde_json::from_str(text).unwrap_or_default();
    let run = |(container, id, http_port, is_am, exit_status)| {
        let node = NodeInfo {
            id,
            generation: Generation::NONE,
            rack: Default::default(),
            http_port,
            takes_work_on_ask: false,
        };
        ContainerRun { container, node: Arc::new(node), is_am, exit_status }
    };
    ContainerHistory { runs: runs.into_iter().map(run).collect(), forgotten }
}
