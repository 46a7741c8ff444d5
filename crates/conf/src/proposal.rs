//! The files that `heddle plan` sends to a server.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::layers::{CAPACITY_FILE, CLASSIC_ALLOCATION_FILE, ConfFiles, FAIR_FILE, SITE_FILES};
use crate::report::{Place, Report, problem};
use crate::{SchedulerType, xml};

/// The files of a new configuration.
#[derive(Debug, Default)]
pub struct Proposal {
    pub files: BTreeMap<String, String>,
    /// An allocation file by itself, to stand in for the one in use whatever that is called.
    pub allocations: Option<String>,
    pub diff: Option<String>,
}

impl Proposal {
    /// Of a folder it takes the files that the scheduler reads, and those that they name.
    pub fn read(path: &Path) -> Result<Self, Report> {
        let mut proposal = Self::default();
        if !path.is_dir() {
            let file = xml::read(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
            if file.text.trim_start().starts_with(|first| first != '<') {
                if !file.text.lines().any(|line| line.starts_with("+++ ")) {
                    let neither = problem(
                        "The file is neither XML nor a diff.",
                        "If `heddle tune` wrote it, that proposed no change of settings.",
                    );
                    return Err(Box::new(neither.at(&Place::file(path), None)).into());
                }
                return Ok(Self { diff: Some(file.text.clone()), ..proposal });
            }
            let own = path.file_name().unwrap_or_default().to_string_lossy();
            let name = match ConfFiles::single(file.clone(), None).1 {
                Some(SchedulerType::Fair) => {
                    return Ok(Self { allocations: Some(file.text.clone()), ..proposal });
                }
                Some(_) => CAPACITY_FILE,
                None => SITE_FILES.into_iter().find(|site| own == *site).unwrap_or("yarn-site.xml"),
            };
            proposal.files.insert(name.to_owned(), file.text.clone());
            return Ok(proposal);
        }
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        // Hadoop keeps its key stores' passwords in `ssl-*.xml`, which the site files name.
        let is_settings =
            |name: &String| name.ends_with(".json") || name.ends_with(".xml") && !name.starts_with("ssl-");
        let mut unsent: Vec<_> = names.filter(is_settings).collect();
        let usual = [&SITE_FILES[..], &[CAPACITY_FILE, FAIR_FILE, CLASSIC_ALLOCATION_FILE]].concat();
        while let Some(at) = unsent.iter().position(|name| {
            usual.contains(&name.as_str()) || proposal.files.values().any(|text| text.contains(name))
        }) {
            let name = unsent.swap_remove(at);
            proposal.files.insert(name.clone(), xml::read(&path.join(name))?.text.clone());
        }
        if proposal.files.is_empty() {
            let empty =
                problem("The folder has no scheduler's files.", "Name the folder that holds yarn-site.xml.");
            return Err(Box::new(empty.at(&Place::file(path), None)).into());
        }
        Ok(proposal)
    }
}
