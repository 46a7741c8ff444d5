//! Where the files are read from: the disk, the texts that `heddle plan` has sent, or earlier copies.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::layers::{CAPACITY_FILE, CLASSIC_ALLOCATION_FILE, FAIR_FILE, Files, SITE_FILES};
use crate::report::{Finding, Place, Report, SourceFile, fault};
use crate::{Scheduler, xml};

/// Beside these texts, only the files that are in use already can be read. A request therefore learns nothing
/// of any other file on the server's machine.
#[derive(Debug, Default)]
pub struct StandIns {
    /// By file name, whatever the folder.
    pub texts: BTreeMap<String, String>,
    pub in_use: BTreeSet<PathBuf>,
    /// The server's own files as they once were. Unlike `texts`, they are trusted as files are.
    pub copies: BTreeMap<PathBuf, String>,
}

impl StandIns {
    /// Of those files that can be read.
    pub fn copies_of(files: &BTreeSet<PathBuf>) -> BTreeMap<PathBuf, String> {
        files.iter().filter_map(|path| Some((path.clone(), xml::read(path).ok()?.text.clone()))).collect()
    }
}

#[derive(Default)]
pub(super) struct Disk {
    stand_ins: Option<Arc<StandIns>>,
    pub opened: RefCell<BTreeSet<PathBuf>>,
}

impl Disk {
    pub fn with(stand_ins: Option<Arc<StandIns>>) -> Self {
        Self { stand_ins, ..Self::default() }
    }

    fn stand_in(&self, path: &Path) -> Option<&String> {
        self.stand_ins.as_ref()?.texts.get(path.file_name()?.to_str()?)
    }

    fn copy(&self, path: &Path) -> Option<&String> {
        self.stand_ins.as_ref()?.copies.get(path)
    }

    fn may_read(&self, path: &Path) -> bool {
        self.stand_ins.as_ref().is_none_or(|sent| sent.in_use.contains(path))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.stand_in(path).or(self.copy(path)).is_some() || (self.may_read(path) && path.exists())
    }

    /// [`Self::has`], or a link to nowhere.
    pub fn lists(&self, path: &Path) -> bool {
        self.has(path) || (self.may_read(path) && path.is_symlink())
    }

    /// Whether the text came with a request, and differs from the file.
    pub fn is_sent(&self, file: &SourceFile) -> bool {
        let path = Path::new(&file.name);
        self.stand_in(path).is_some()
            && !(self.may_read(path) && xml::read(path).is_ok_and(|own| own.text == file.text))
    }

    pub fn read(&self, path: &Path) -> Result<Arc<SourceFile>, Box<Finding>> {
        if let Some(text) = self.stand_in(path) {
            return Ok(SourceFile::new(path.display().to_string(), text.clone()));
        } else if let Some(text) = self.copy(path) {
            self.opened.borrow_mut().insert(path.to_owned());
            return Ok(SourceFile::new(path.display().to_string(), text.clone()));
        } else if !self.may_read(path) {
            let why = "A plan reads only the files that were sent, and those in use now.";
            return Err(Box::new(fault(why, "Put it in the new folder.").at(&Place::file(path), None)));
        }
        self.opened.borrow_mut().insert(path.to_owned());
        xml::read(path)
    }
}

/// The files of a new configuration.
#[derive(Debug, Default)]
pub struct Proposal {
    pub files: BTreeMap<String, String>,
    /// An allocation file by itself, to stand in for the one in use whatever that is called.
    pub allocations: Option<String>,
}

impl Proposal {
    /// Of a folder it takes the files that the scheduler reads, and those that they name.
    pub fn read(path: &Path) -> Result<Self, Report> {
        let mut proposal = Self::default();
        if !path.is_dir() {
            let file = xml::read(path)?;
            let own = path.file_name().unwrap_or_default().to_string_lossy();
            let name = match Files::single(file.clone(), None).1 {
                Some(Scheduler::Fair) => {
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
                fault("The folder has no scheduler's files.", "Name the folder that holds yarn-site.xml.");
            return Err(Box::new(empty.at(&Place::file(path), None)).into());
        }
        Ok(proposal)
    }
}
