//! Where the files are read from: the disk, the texts that `heddle plan` has sent, or earlier copies.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::report::{Finding, Place, SourceFile, problem};
use crate::xml;

/// Beside these texts, only the files that are in use already can be read. A request therefore learns nothing
/// of any other file on the server's machine.
#[derive(Debug, Default)]
pub struct FileOverlay {
    /// By file name, whatever the folder.
    pub texts: BTreeMap<String, String>,
    pub in_use: BTreeSet<PathBuf>,
    /// The server's own files as they once were. Unlike `texts`, they are trusted as files are.
    pub copies: BTreeMap<PathBuf, String>,
}

impl FileOverlay {
    /// Of those files that can be read.
    pub fn copies_of(files: &BTreeSet<PathBuf>) -> BTreeMap<PathBuf, String> {
        files.iter().filter_map(|path| Some((path.clone(), xml::read(path).ok()?.text.clone()))).collect()
    }
}

#[derive(Default)]
pub(super) struct FileAccess {
    overlay: Option<Arc<FileOverlay>>,
    pub opened: RefCell<BTreeSet<PathBuf>>,
}

impl FileAccess {
    pub fn with(overlay: Option<Arc<FileOverlay>>) -> Self {
        Self { overlay, ..Self::default() }
    }

    fn sent_text(&self, path: &Path) -> Option<&String> {
        self.overlay.as_ref()?.texts.get(path.file_name()?.to_str()?)
    }

    fn copy(&self, path: &Path) -> Option<&String> {
        self.overlay.as_ref()?.copies.get(path)
    }

    fn may_read(&self, path: &Path) -> bool {
        self.overlay.as_ref().is_none_or(|sent| sent.in_use.contains(path))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.sent_text(path).or(self.copy(path)).is_some() || (self.may_read(path) && path.exists())
    }

    /// [`Self::has`], or a link to nowhere.
    pub fn lists(&self, path: &Path) -> bool {
        self.has(path) || (self.may_read(path) && path.is_symlink())
    }

    /// Whether the text came with a request, and differs from the file.
    pub fn is_sent(&self, file: &SourceFile) -> bool {
        let path = Path::new(&file.name);
        self.sent_text(path).is_some()
            && !(self.may_read(path) && xml::read(path).is_ok_and(|own| own.text == file.text))
    }

    pub fn read(&self, path: &Path) -> Result<Arc<SourceFile>, Box<Finding>> {
        if let Some(text) = self.sent_text(path) {
            return Ok(SourceFile::new(path.display().to_string(), text.clone()));
        } else if let Some(text) = self.copy(path) {
            self.opened.borrow_mut().insert(path.to_owned());
            return Ok(SourceFile::new(path.display().to_string(), text.clone()));
        } else if !self.may_read(path) {
            let why = "A plan reads only the files that were sent, and those in use now.";
            return Err(Box::new(problem(why, "Put it in the new folder.").at(&Place::file(path), None)));
        }
        self.opened.borrow_mut().insert(path.to_owned());
        xml::read(path)
    }
}
