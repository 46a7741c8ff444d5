//! The settings of HDFS and the object stores.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use crate::key_stores::Authorities;
use crate::properties::{Layer, Property};
use crate::reader::ConfReader;
use crate::report::{Place, Report};

/// Says where the settings are. They are read for each use, so a new NameNode or key needs no restart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileSystemSettings {
    folder: Option<PathBuf>,
    /// What `-D` has set.
    pub overrides: Vec<(String, String)>,
    /// For a KMS.
    pub authorities: Authorities,
}

impl FileSystemSettings {
    pub(super) fn read(reader: &ConfReader) -> Self {
        let is_override =
            |key: &&str| reader.properties.property(key).is_some_and(|it| it.layer == Layer::CommandLine);
        let overrides = reader.properties.starting_with("").filter(|(key, _)| is_override(key));
        Self {
            authorities: Authorities::read(reader),
            folder: Some(reader.folder.clone()).filter(|folder| !folder.as_os_str().is_empty()),
            overrides: overrides.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        }
    }

    /// Every key that has a value, expanded and trimmed.
    pub fn load(&self) -> Result<BTreeMap<String, String>, Report> {
        let of_hadoop = || Some(Path::new(&env::var_os("HADOOP_HOME")?).join("etc/hadoop"));
        let folder = self.folder.clone().or_else(of_hadoop);
        let mut reader = ConfReader::new(folder.as_deref().unwrap_or(Path::new("")));
        for (key, value) in &self.overrides {
            reader.set(key, Property::new(value, Layer::CommandLine, Place::Named("-D".to_owned())));
        }
        let names = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"];
        for path in folder.iter().flat_map(|folder| names.map(|name| folder.join(name))) {
            if let Some(file) = reader.file_access.lists(&path).then(|| reader.open(&path)).flatten() {
                reader.add(&file, Layer::File);
            }
        }
        let (properties, report) = reader.finish();
        let values = properties.starting_with("").filter_map(|(key, _)| {
            Some((key.to_owned(), properties.get(key)?.trim().to_owned()))
                .filter(|(_, value)| !value.is_empty())
        });
        if report.errors.is_empty() { Ok(values.collect()) } else { Err(report) }
    }
}
