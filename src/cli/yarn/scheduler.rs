//! `heddle scheduler`

use heddle_api::model::Queue;
use heddle_api::text::{branches, grouped, memory, plain, span};

use super::Done;
use super::client::Target;
use super::text::{Table, bar};

#[derive(clap::Args)]
pub struct Arguments {
    /// The queue at the top
    #[arg(default_value = "root")]
    queue: String,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: Arguments) -> Done {
    let client = arguments.target.connect()?;
    client.show(&client.api.get::<Vec<Queue>>(&["queues"], &[("under", &arguments.queue)])?, |queues| {
        tree(queues)
    })
}

fn tree(queues: &[Queue]) -> String {
    let share =
        if queues.iter().any(|queue| queue.steady_share.is_some()) { ">STEADY SHARE" } else { ">GUARANTEED" };
    let mut table =
        Table::new(&["QUEUE", "MEMORY", ">USED", share, ">MAXIMUM", ">PENDING", ">APPS", "WAITING"]);
    for (queue, branch) in queues.iter().zip(branches(queues.iter().map(|queue| &*queue.path))) {
        let state = if queue.state == "RUNNING" { String::new() } else { format!(" ({})", queue.state) };
        let waiting = queue.waiting.reasons.first().filter(|_| queue.leaf).map(|commonest| {
            format!(
                "{} {}, longest {}",
                grouped(queue.waiting.apps),
                commonest.reason,
                span(queue.waiting.oldest_millis)
            )
        });
        let (used, share, maximum) = (queue.usage.used.size.mb, queue.share().mb, queue.maximum.mb);
        table.row([
            plain(&format!("{branch}{state}")),
            bar(used, share, maximum),
            memory(used),
            memory(share),
            memory(maximum),
            memory(queue.usage.pending.size.mb),
            grouped(queue.active_apps + queue.pending_apps),
            plain(&waiting.unwrap_or_default()),
        ]);
    }
    table.lines() + "\n█ used  ▓ borrowed  ░ unused guarantee  · room up to the queue's maximum\n"
}
