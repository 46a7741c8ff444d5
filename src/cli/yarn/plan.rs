//! `heddle plan`

use std::collections::BTreeMap;
use std::path::PathBuf;

use console::style;
use heddle_api::model::plan::{AppChange, Limit, LimitChange, Plan, PlanRequest};
use heddle_api::text::{counted, grouped, memory, plain, span};
use heddle_conf::Proposal;

use super::Done;
use super::client::{Failure, Target, refused};
use super::text::{Table, paragraph};
use crate::cli::values::read_seconds;

#[derive(clap::Args)]
pub struct Arguments {
    /// A configuration folder, one file, or a diff from `heddle tune` (- reads it from standard input). The server's own files stand for any that it lacks
    #[arg(value_name = "NEW_CONF")]
    path: PathBuf,
    /// How far to look ahead for starts and preemption, at most 1h [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = read_seconds)]
    ahead: Option<u32>,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: Arguments) -> Done {
    let Proposal { files, allocations, diff } = Proposal::read(&arguments.path).map_err(refused)?;
    let client = arguments.target.connect()?;
    let request = PlanRequest { files, allocations, diff, ahead_seconds: arguments.ahead };
    let plan: Plan = client.api.consult(&["plan"], &request)?;
    client.show(&plan, words)?;
    match plan.errors.is_empty() {
        true => Ok(()),
        false => Err(Failure::Refused(format!("the refresh would be refused.\n{}", plan.errors.join("\n")))),
    }
}

fn section<const N: usize>(
    heading: &str,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let (mut table, mut rows) = (Table::new(&titles), rows.peekable());
    if rows.peek().is_none() {
        return String::new();
    }
    rows.for_each(|row| table.row(row.map(|cell| plain(&cell))));
    format!("{}\n{}\n", style(heading).bold().underlined(), table.lines())
}

fn limit_row(change: &LimitChange) -> [String; 4] {
    let shown = |limit: &Option<Limit>| match limit {
        Some(Limit::Amount(amount)) => amount.to_string(),
        Some(Limit::Number(number)) => number.to_string(),
        None => "none".to_owned(),
    };
    let user = change.user.iter().map(|user| format!(" of {user}"));
    let whose: String = user.chain(change.label.iter().map(|label| format!(" on {label}"))).collect();
    [change.queue.clone(), format!("{}{whose}", change.limit), shown(&change.before), shown(&change.after)]
}

fn apps(heading: &str, apps: &[AppChange]) -> String {
    let row = |it: &AppChange| {
        let reason = it.reason.clone().unwrap_or_default();
        [it.app.clone(), it.user.clone(), it.queue.clone(), reason, grouped(it.containers)]
    };
    section(heading, ["APPLICATION", "USER", "QUEUE", "WAITS NOW FOR", ">CONTAINERS"], apps.iter().map(row))
}

/// The JSON lists each container.
fn risks(plan: &Plan) -> String {
    let mut by_app = BTreeMap::<_, (usize, i64, u64)>::new();
    for risk in plan.at_risk.iter().filter(|risk| !risk.anyway) {
        let sum = by_app.entry((&risk.app, &risk.queue, &risk.rule)).or_insert((0, 0, risk.after_seconds));
        (sum.0, sum.1) = (sum.0 + 1, sum.1 + risk.size.mb);
    }
    let rows = by_app.into_iter().map(|((app, queue, rule), (count, mb, first))| {
        [app.clone(), queue.clone(), rule.clone(), grouped(count), memory(mb), span(first * 1000)]
    });
    let titles = ["APPLICATION", "QUEUE", "RULE", ">CONTAINERS", ">MEMORY", ">FIRST AFTER"];
    section("Containers at risk of preemption", titles, rows)
}

fn words(plan: &Plan) -> String {
    let mut out: String =
        plan.warnings.iter().map(|it| format!("Warning: {}\n\n", paragraph(it, "  "))).collect();
    if !plan.errors.is_empty() {
        return out;
    }
    let state = |state: &Option<String>| state.clone().unwrap_or_else(|| "none".to_owned());
    let queues = plan
        .queues
        .iter()
        .map(|it| [it.queue.clone(), state(&it.before), state(&it.after), grouped(it.apps)]);
    let holdings = plan.holdings.iter();
    let holdings = holdings
        .map(|it| [it.queue.clone(), it.now.to_string(), it.without.to_string(), it.with.to_string()]);
    let changes = [
        section("Queues that come, go or drain", ["QUEUE", "NOW", "AFTER", ">APPLICATIONS"], queues),
        section("Limits that move", ["QUEUE", "LIMIT", ">NOW", ">AFTER"], plan.limits.iter().map(limit_row)),
        section(
            "What queues would come to hold",
            ["QUEUE", ">NOW", ">WITHOUT THE CHANGE", ">WITH IT"],
            holdings,
        ),
        apps("Applications that would start", &plan.would_start),
        apps("Applications that would no longer start", &plan.would_not_start),
        risks(plan),
    ]
    .concat();
    out += if changes.is_empty() {
        "No limit would move, and no application would fare differently.\n"
    } else {
        &changes
    };
    if plan.preempted_anyway > 0 {
        out += &format!(
            "{} would be preempted without the change.\n",
            counted(plan.preempted_anyway, "container")
        );
    }
    let ahead = span(u64::from(plan.ahead_seconds) * 1000);
    out + &format!(
        "This looks {ahead} ahead, as if nothing ended or arrived meanwhile. Nothing was changed.\n"
    )
}
