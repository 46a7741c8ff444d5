//! `heddle usage` and `heddle waste`

use std::io::{self, Write};

use heddle_api::model::{Coverage, UsageReport, UsageRow, WasteReport, WasteRow};
use heddle_api::text::{counted, grouped, plain};

use super::Done;
use super::client::{Target, unwritable};
use super::text::{Table, clipped};

const NAME_WIDTH: usize = 48;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Period {
    /// A time ago, such as 12h or 30d, or a time in UTC, such as 2024-05-01 or 2024-05-01T20:00
    #[arg(long, value_name = "TIME", default_value = "30d", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    since: String,
    /// The same [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

#[derive(clap::Args)]
pub struct Usage {
    #[command(flatten)]
    period: Period,
    /// Any of day, user, queue, tag and name, joined by commas
    #[arg(long, value_name = "FIELDS", default_value = "user,queue")]
    by: Vec<String>,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Waste {
    #[command(flatten)]
    period: Period,
    /// How often a job must have run to be listed
    #[arg(long, value_name = "N", default_value_t = WasteReport::USUAL_MIN_RUNS)]
    min_runs: u32,
    #[command(flatten)]
    target: Target,
}

impl Period {
    fn with<'a>(&'a self, other: (&'a str, &'a str)) -> [(&'a str, &'a str); 3] {
        [("since", &self.since), ("until", self.until.as_deref().unwrap_or_default()), other]
    }
}

fn gaps(coverage: &Coverage) -> String {
    coverage.gaps.iter().map(|gap| plain(&gap.sentence()) + "\n").collect()
}

pub fn usage(Usage { period, by, csv, target }: Usage) -> Done {
    let client = target.connect()?;
    let report: UsageReport = client.api.get(&["usage"], &period.with(("by", &by.join(","))))?;
    if csv {
        eprint!("{}", gaps(&report.coverage));
        return io::stdout().write_all(&report.csv()).map_err(unwritable);
    }
    client.show(&report, |report| {
        let groupings = report.groupings();
        let titles = groupings.iter().map(|(name, _)| *name).chain(UsageRow::TITLES).map(str::to_uppercase);
        let mut table = Table::new(&Vec::from_iter(titles));
        for row in &report.rows {
            let names = groupings.iter().map(|(_, of)| clipped(&of(row).unwrap_or_default(), NAME_WIDTH));
            table.row(Vec::from_iter(names.chain(row.cells())));
        }
        let rows = if report.rows.is_empty() { "Nothing ran or waited.\n".to_owned() } else { table.lines() };
        format!("{rows}\n{}\n{}", report.coverage.sentence(), gaps(&report.coverage))
    })
}

pub fn waste(Waste { period, min_runs, target }: Waste) -> Done {
    let client = target.connect()?;
    let report: WasteReport = client.api.get(&["waste"], &period.with(("minRuns", &min_runs.to_string())))?;
    client.show(&report, |report| {
        let mut table = Table::new(&Vec::from_iter(
            ["Job", "User", ">Runs"].into_iter().chain(WasteRow::TITLES).map(str::to_uppercase),
        ));
        let mut advice = String::new();
        for row in &report.rows {
            let (name, cells) = (clipped(&row.name, NAME_WIDTH), row.cells());
            let notes = Vec::from_iter(
                row.warning()
                    .into_iter()
                    .chain((!row.settings.is_empty()).then(|| format!("set {}", row.settings.join(" ")))),
            );
            advice.extend(
                (!notes.is_empty()).then(|| format!("{name} ({}): {}\n", cells[0], notes.join("; "))),
            );
            table.row(Vec::from_iter([name, plain(&row.user), grouped(row.runs)].into_iter().chain(cells)));
        }
        let rows = match report.rows.is_empty() {
            true => format!(
                "No job has been measured in {} or more. Only Heddle's agents measure containers.\n",
                counted(min_runs, "run")
            ),
            false => format!("{}\n{advice}", table.lines()),
        };
        format!("{}\n\n{}\n{}", rows.trim_end(), report.coverage.sentence(), gaps(&report.coverage))
    })
}
