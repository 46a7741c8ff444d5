//! Which files are read, and in which order.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_policy::config::{Rules, keys};

use crate::address::LOOPBACK;
use crate::properties::{Layer, Property};
use crate::reader::ConfReader;
use crate::report::{Place, SourceFile, problem};
use crate::security::ServiceAcls;
use crate::{ConfChange, SchedulerType, Source, capacity, fair, site, xml};

pub(super) const SITE_FILES: [&str; 4] =
    ["core-site.xml", "yarn-site.xml", "resource-types.xml", "node-resources.xml"];
pub(super) const CAPACITY_FILE: &str = "capacity-scheduler.xml";
pub(super) const FAIR_FILE: &str = "fair-scheduler.xml";
pub(super) const CLASSIC_ALLOCATION_FILE: &str = "fair-allocation.xml";

/// The defaults that files refer to with `${…}`.
const DEFAULTS: [(&str, &str); 6] = [
    ("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"),
    ("yarn.resourcemanager.hostname", LOOPBACK),
    ("yarn.scheduler.maximum-allocation-mb", "8192"),
    ("yarn.scheduler.maximum-allocation-vcores", "4"),
    ("yarn.scheduler.minimum-allocation-mb", "1024"),
    ("yarn.scheduler.minimum-allocation-vcores", "1"),
];

/// The operator's files: a folder, one file, or none.
pub(super) enum ConfFiles<'a> {
    None,
    Folder(&'a Path),
    Site(Arc<SourceFile>),
    /// A `capacity-scheduler.xml` or an allocation file, by itself.
    Scheduler(Arc<SourceFile>),
}

fn is_allocations(file: &Arc<SourceFile>) -> bool {
    xml::parse(file).is_ok_and(|document| xml::tag(document.root_element()) == "allocations")
}

impl ConfFiles<'_> {
    /// What a file by itself is, and the scheduler that it implies.
    pub fn single(file: Arc<SourceFile>, chosen: Option<SchedulerType>) -> (Self, Option<SchedulerType>) {
        let name = Path::new(&file.name).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_site = SITE_FILES.iter().any(|site| name.starts_with(site.trim_end_matches(".xml")));
        let implied = if is_allocations(&file) {
            Some(SchedulerType::Fair)
        } else if is_site || chosen == Some(SchedulerType::Fifo) {
            None
        } else if chosen.is_some() || file.text.contains(keys::SCHEDULER_CLASS) {
            chosen
        } else if name.contains("capacity") || file.text.contains(keys::CAPACITY) {
            Some(SchedulerType::Capacity)
        } else {
            (name.starts_with("fair") && !file.text.contains(keys::FAIR)).then_some(SchedulerType::Fair)
        };
        let files = if implied.is_some() { Self::Scheduler(file) } else { Self::Site(file) };
        (files, chosen.or(implied))
    }

    fn in_folder(&self, reader: &ConfReader, name: &str) -> Option<Arc<SourceFile>> {
        let Self::Folder(folder) = self else { return None };
        // A link to nowhere is a fault, and not a file that was left out.
        Some(folder.join(name))
            .filter(|path| reader.file_access.lists(path))
            .and_then(|path| reader.open(&path))
    }

    pub fn add_site(&self, reader: &mut ConfReader, overrides: &[(String, String)]) {
        for (key, value) in DEFAULTS {
            reader.set(key, Property::new(value, Layer::Default, Place::BuiltIn));
        }
        for (key, value) in overrides {
            reader.set(key, Property::new(value, Layer::CommandLine, Place::Named("-D".to_owned())));
        }
        let mut files: Vec<_> = SITE_FILES.iter().filter_map(|name| self.in_folder(reader, name)).collect();
        match self {
            Self::Site(file) => files.push(file.clone()),
            Self::Folder(folder) if !folder.is_dir() => {
                let missing =
                    problem("There is no such folder.", "Name the folder that holds yarn-site.xml.");
                reader.note_error(missing.at(&Place::file(folder), None));
            }
            _ => {}
        }
        files.iter().for_each(|file| reader.add(file, Layer::File));
        if site::rules(reader) == Rules::Classic && site::scheduler(reader) == SchedulerType::Fair {
            let settings = self.in_folder(reader, FAIR_FILE).filter(|file| !is_allocations(file));
            settings.iter().for_each(|file| reader.add(file, Layer::File));
        }
    }

    pub fn add_service_acls(&self, reader: &mut ConfReader) {
        if ServiceAcls::are_on(reader) {
            self.add_keys_of(reader, "hadoop-policy.xml", "security.");
        }
    }

    /// The shuffle's keys are usually here. Call it before [`Self::add_site`], whose files then beat it.
    pub fn add_mapreduce(&self, reader: &mut ConfReader) {
        self.add_keys_of(reader, "mapred-site.xml", "mapreduce.shuffle.");
    }

    fn add_keys_of(&self, reader: &mut ConfReader, name: &str, prefix: &str) {
        if let Some(file) = self.in_folder(reader, name) {
            let properties = reader.properties_of(&file, Layer::File).into_iter();
            for (key, property) in properties.filter(|(key, _)| key.starts_with(prefix)) {
                reader.set(&key, property);
            }
        }
    }

    /// Returns the edits that make a difference.
    pub fn add_capacity(&self, reader: &mut ConfReader, source: &Source) -> Vec<ConfChange> {
        let (file, layer) = match (&source.capacity_xml, self) {
            (Some(text), _) => {
                (Some(SourceFile::new(CAPACITY_FILE.to_owned(), text.clone())), Layer::Request)
            }
            (None, Self::Scheduler(file)) => (Some(file.clone()), Layer::File),
            (None, _) => (self.in_folder(reader, CAPACITY_FILE), Layer::File),
        };
        if let Some(file) = &file {
            reader.main_file = Place::Named(file.name.clone());
            reader.add(file, layer);
        } else if !reader.is_set(capacity::ROOT_QUEUES) {
            self.add_default_queue(reader);
        }
        let place = Place::Named("scheduler-conf".to_owned());
        let mut changes = Vec::new();
        for (key, value) in &source.capacity_edits {
            let in_files = reader.properties.property(key).and_then(|property| property.value.clone());
            if in_files != *value {
                changes.push(ConfChange { key: key.clone(), value: value.clone(), in_files });
            }
            if reader.properties.is_locked(key) {
                let locked = problem(
                    "The key is final, or set with -D, so it cannot be changed.",
                    "Change it where it is set.",
                );
                reader.note_error(locked.at(&place, Some(key)));
            } else if let Some(value) = value {
                reader.set(key, Property::new(value, Layer::Request, place.clone()));
            } else {
                reader.properties.remove(key);
            }
        }
        changes
    }

    fn add_default_queue(&self, reader: &mut ConfReader) {
        let capacity = keys::of_queue("root.default", "capacity");
        for (key, value) in [(capacity::ROOT_QUEUES, "default"), (&capacity, "100")] {
            if !reader.is_set(key) {
                reader.set(key, Property::new(value, Layer::Default, Place::BuiltIn));
            }
        }
        if let Self::Folder(folder) = self {
            let missing = problem(
                "The file does not exist, so there is one queue, root.default.",
                "Create it to add queues.",
            );
            reader.note_warning(missing.at(&Place::file(&folder.join(CAPACITY_FILE)), None));
        }
    }

    /// FIFO takes its ACLs from Capacity's file, and nothing else.
    pub fn add_fifo_acls(&self, reader: &mut ConfReader) {
        let Some(file) = self.in_folder(reader, CAPACITY_FILE) else { return };
        let wanted = capacity::fifo_acl_keys().concat();
        for (key, property) in reader.properties_of(&file, Layer::File) {
            if wanted.contains(&key) {
                reader.set(&key, property);
            }
        }
    }

    /// The allocation file's path, and its text if it exists.
    pub fn allocation_file(
        &self,
        reader: &ConfReader,
        rules: Rules,
    ) -> (Option<PathBuf>, Option<Arc<SourceFile>>) {
        let named = reader.path(fair::ALLOCATION_FILE);
        let folder = match self {
            Self::Folder(folder) => folder,
            Self::Scheduler(file) => return (None, Some(file.clone())),
            Self::None if named.is_some() => Path::new(""),
            Self::None | Self::Site(_) => return (None, None),
        };
        let has_queues_in_place =
            || self.in_folder(reader, FAIR_FILE).is_some_and(|file| is_allocations(&file));
        let usual = if rules == Rules::Classic && !has_queues_in_place() {
            CLASSIC_ALLOCATION_FILE
        } else {
            FAIR_FILE
        };
        let path = named.unwrap_or_else(|| folder.join(usual));
        if reader.file_access.has(&path) {
            let file = reader.open(&path);
            return (Some(path), file);
        }
        let missing = format!("The allocation file {} does not exist", path.display());
        if reader
            .word(fair::ALLOCATION_FILE)
            .is_some_and(|name| name.starts_with('/') || name.starts_with("file:"))
        {
            reader.error(
                fair::ALLOCATION_FILE,
                problem(format!("{missing}."), "Create it, or name another with -D."),
            );
        } else {
            reader.warn(
                fair::ALLOCATION_FILE,
                problem(format!("{missing}, so every queue has the defaults."), "Create it."),
            );
        }
        (Some(path), None)
    }
}
