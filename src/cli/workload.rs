//! Where `heddle simulate` and `heddle tune` get their workload: from a file, or from a server's history.

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use heddle_api::text::plain;
use heddle_conf::Source;
use heddle_simulate::Workload;
use url::Url;

use super::yarn::client::{Server, server_url};

#[derive(clap::Args, Default, PartialEq)]
#[command(about = None, long_about = None, next_help_heading = "For a server's history")]
pub struct Past {
    /// Replay the history from this time: 7d ago, or a time in UTC, such as 2024-05-01
    #[arg(long, value_name = "TIME", conflicts_with = "path", required_unless_present = "path", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    since: Option<String>,
    /// The end of the period [default: now]
    #[arg(long, value_name = "TIME", conflicts_with = "path")]
    until: Option<String>,
    /// Give containers the sizes that `heddle waste` suggests
    #[arg(long, conflicts_with = "path")]
    suggested_sizes: bool,
    /// The server's web address [default: yarn.resourcemanager.webapp.address]
    #[arg(long, value_name = "HOST:PORT", env = "HEDDLE_URL", value_parser = server_url)]
    url: Option<Url>,
}

/// The workload, and what to call it. Unless the environment names the cluster's files, `conf` says where the server is.
pub fn read(
    file: Option<&Path>,
    past: &Past,
    conf: Option<PathBuf>,
) -> Result<(String, Workload), Box<dyn Error>> {
    if let Some(file) = file {
        return Ok((file.display().to_string(), Workload::read(file).map_err(|it| plain(&it.to_string()))?));
    }
    let mut source = Source::locate(None, Vec::new());
    source.dir = source.dir.or(conf.filter(|path| path.is_dir()));
    let [since, until] = [&past.since, &past.until].map(|time| time.as_deref().unwrap_or_default());
    let query = [("since", since), ("until", until), ("suggested", &past.suggested_sizes.to_string())];
    let lines = Server::at(past.url.clone(), &source).connect()?.api.follow(&["workload"], &query)?;
    let text = io::read_to_string(lines)
        .map_err(|cause| format!("the server did not send the whole history: {cause}"))?;
    let name = format!("The period since {since}");
    Ok((name, Workload::parse(&text).map_err(|it| plain(&format!("the history since {since}: {it}")))?))
}
