//! A file of lines that is set aside when it is full, and that other accounts cannot read.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use heddle_security::secret_file::fault;

const MAX_BYTES: u64 = 64 << 20;
const OLD_FILES: u32 = 9;

pub struct RollingFile {
    path: PathBuf,
    max_bytes: u64,
    /// `None` until the first line, and after a failure.
    file: Option<File>,
}

impl RollingFile {
    pub fn at(path: PathBuf) -> Self {
        Self { path, max_bytes: MAX_BYTES, file: None }
    }

    /// Finds out now whether it can be written.
    pub fn opened(self) -> io::Result<Self> {
        Ok(Self { file: Some(self.open().map_err(|cause| fault(&self.path, cause))?), ..self })
    }

    pub fn append(&mut self, line: &str) -> io::Result<()> {
        let file = self.file.take();
        self.file = Some(self.write(file, line).map_err(|cause| fault(&self.path, cause))?);
        Ok(())
    }

    fn write(&self, file: Option<File>, line: &str) -> io::Result<File> {
        let mut file = file.map_or_else(|| self.open(), Ok)?;
        let facts = file.metadata()?;
        if facts.is_file() && facts.nlink() == 0 {
            file = self.open()?;
        } else if facts.len() >= self.max_bytes {
            self.set_aside()?;
            file = self.open()?;
        }
        file.write_all(format!("{line}\n").as_bytes()).map(|()| file)
    }

    fn open(&self) -> io::Result<File> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?;
        let facts = file.metadata()?;
        if facts.is_file() && facts.mode() & 0o007 != 0 {
            file.set_permissions(Permissions::from_mode(facts.mode() & !0o007))?;
        }
        Ok(file)
    }

    fn set_aside(&self) -> io::Result<()> {
        let aged = |age: u32| match age {
            0 => self.path.clone(),
            _ => self.path.with_added_extension(age.to_string()),
        };
        let mut present = (0..OLD_FILES).rev().filter(|&age| aged(age).exists());
        present.try_for_each(|age| fs::rename(aged(age), aged(age + 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_files_are_set_aside_and_the_oldest_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::write(path("audit.log"), "").unwrap();
        fs::set_permissions(path("audit.log"), Permissions::from_mode(0o644)).unwrap();
        let mut file = RollingFile { max_bytes: 1, ..RollingFile::at(path("audit.log")) };

        file.append("first").unwrap();
        assert_eq!(fs::metadata(path("audit.log")).unwrap().mode() & 0o777, 0o640);
        (1..=12).for_each(|number| file.append(&number.to_string()).unwrap());

        let texts =
            ["audit.log", "audit.log.1", "audit.log.9"].map(|name| fs::read_to_string(path(name)).unwrap());
        assert_eq!(texts, ["12\n", "11\n", "3\n"]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 10);
    }
}
