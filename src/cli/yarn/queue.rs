//! `heddle queue`

use clap::ArgGroup;
use heddle_api::model::{Overview, Queue, java_int};
use heddle_api::text::{DEFAULT_PARTITION, plain};

use super::Done;
use super::client::Target;
use super::text::{Table, report};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)), arg_required_else_help = true)]
pub struct Arguments {
    /// Show one queue
    #[arg(long, group = "action", value_name = "QUEUE")]
    status: Option<String>,
    /// List a parent's children, or all queues
    #[arg(long, group = "action", value_name = "PARENT|all", num_args = 0..=1, default_missing_value = "all")]
    list: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: Arguments) -> Done {
    let client = arguments.target.connect()?;
    if let Some(name) = arguments.status {
        let cluster: Overview = client.api.get(&["cluster"], &[])?;
        return client.show(&client.api.get(&["queues", &name], &[])?, |queue| status(&cluster, queue));
    }
    let parent = arguments.list.filter(|name| !name.eq_ignore_ascii_case("all"));
    let mut queues: Vec<Queue> =
        client.api.get(&["queues"], &[("under", parent.as_deref().unwrap_or(""))])?;
    let top = queues.first().map_or(0, |top| top.depth);
    queues.retain(|queue| queue.depth > top && (parent.is_none() || queue.depth == top + 1));
    client.show(&queues, |queues| {
        let mut table = Table::new(&[
            "Queue Name",
            "Queue Path",
            "State",
            ">Capacity",
            ">Current Capacity",
            ">Maximum Capacity",
            ">Weight",
            ">Maximum Parallel Apps",
        ]);
        for queue in queues {
            let figures = &queue.capacity;
            let [guaranteed, used, maximum] =
                [figures.guaranteed, figures.used, figures.maximum].map(percent);
            let most = java_int(queue.limits.max_running_apps).to_string();
            table.row([
                plain(&queue.name),
                plain(&queue.path),
                plain(&queue.state),
                guaranteed,
                used,
                maximum,
                weight(queue),
                most,
            ]);
        }
        format!("{} queues were found\n{}", queues.len(), table.lines())
    })
}

fn percent(percent: f32) -> String {
    format!("{percent:.2}%")
}

fn weight(queue: &Queue) -> String {
    format!("{:.2}", queue.capacity.weight.unwrap_or(-1.0))
}

fn status(cluster: &Overview, queue: &Queue) -> String {
    let (scheduler, name) = match &*cluster.scheduler {
        "capacity" => ("CapacityScheduler", &queue.name),
        "fair" => ("FairScheduler", &queue.path),
        _ => ("FifoScheduler", &queue.name),
    };
    let (figures, switch) = (&queue.capacity, |on| if on { "enabled" } else { "disabled" });
    let fields = report(&[
        ("State", &queue.state),
        ("Capacity", &percent(figures.guaranteed)),
        ("Current Capacity", &percent(figures.used)),
        ("Maximum Capacity", &percent(figures.maximum)),
        ("Weight", &weight(queue)),
        ("Maximum Parallel Apps", &java_int(queue.limits.max_running_apps)),
        (
            "Default Node Label expression",
            &queue.default_label.as_deref().filter(|label| !label.is_empty()).unwrap_or(DEFAULT_PARTITION),
        ),
        ("Accessible Node Labels", &queue.accessible_labels.join(",")),
        ("Preemption", &switch(queue.preemptable)),
        ("Intra-queue Preemption", &switch(queue.preemptable_within)),
        ("Absolute Capacity", &percent(figures.absolute_guaranteed)),
        ("Absolute Used Capacity", &percent(figures.absolute_used)),
        ("Absolute Maximum Capacity", &percent(figures.absolute_maximum)),
        ("Active Applications", &queue.active_apps),
        ("Pending Applications", &queue.pending_apps),
        ("Waiting Applications", &queue.waiting.apps),
    ]);
    format!(
        "Queue Information : \nScheduler Name : {scheduler}\nQueue Name : {}\nQueue Path : {}\n{fields}",
        plain(name),
        plain(&queue.path)
    )
}
