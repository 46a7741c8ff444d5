//! A configuration folder, written the short way.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

const CAPACITY: &str = "yarn.scheduler.capacity.";

#[derive(Clone, Debug, Default)]
pub struct Conf {
    keys: BTreeMap<String, String>,
    /// The elements of each Fair queue by path. `root` stands for the top of the file.
    queues: BTreeMap<String, BTreeMap<String, String>>,
}

impl Conf {
    /// `scheduler` is `Fifo`, `Capacity` or `Fair`.
    fn new(scheduler: &str) -> Self {
        let package =
            format!("org.apache.hadoop.yarn.server.resourcemanager.scheduler.{}", scheduler.to_lowercase());
        Self::default().set("yarn.resourcemanager.scheduler.class", format!("{package}.{scheduler}Scheduler"))
    }

    pub fn fifo() -> Self {
        Self::new("Fifo")
    }

    pub fn fair() -> Self {
        Self::new("Fair")
    }

    pub fn capacity(settings: &str) -> Self {
        Self::new("Capacity").with(settings)
    }

    /// Capacity with only the queue `default`.
    pub fn one_queue(settings: &str) -> Self {
        Self::capacity("root.queues=default root.default.capacity=100").with(settings)
    }

    /// Settings as `key=value`, parted by white space. A key that does not start with `yarn.` or
    /// `heddle.` is one of Capacity's.
    pub fn with(self, settings: &str) -> Self {
        let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.fold(self, |conf, (key, value)| conf.set(key, value))
    }

    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        let is_whole = key.starts_with("yarn.") || key.starts_with("heddle.");
        self.keys
            .insert(if is_whole { key.to_owned() } else { format!("{CAPACITY}{key}") }, value.to_string());
        self
    }

    /// Declares a Fair queue by its full path, after its parent.
    pub fn queue(mut self, path: &str) -> Self {
        self.queues.entry(path.to_owned()).or_default();
        self
    }

    pub fn element(mut self, path: &str, name: &str, text: impl ToString) -> Self {
        self.queues.entry(path.to_owned()).or_default().insert(name.to_owned(), text.to_string());
        self
    }

    pub fn write(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        for (file, is_capacity) in [("yarn-site.xml", false), ("capacity-scheduler.xml", true)] {
            let mut xml = String::new();
            for (key, value) in self.keys.iter().filter(|(key, _)| key.starts_with(CAPACITY) == is_capacity) {
                writeln!(xml, "<property><name>{key}</name><value>{value}</value></property>").unwrap();
            }
            fs::write(folder.join(file), format!("<configuration>\n{xml}</configuration>")).unwrap();
        }
        let allocations = format!("<allocations>\n{}</allocations>", self.inside("root"));
        fs::write(folder.join("fair-scheduler.xml"), allocations).unwrap();
    }

    fn inside(&self, path: &str) -> String {
        let mut xml = String::new();
        for (name, text) in self.queues.get(path).into_iter().flatten() {
            writeln!(xml, "<{name}>{text}</{name}>").unwrap();
        }
        for child in self.queues.keys() {
            if let Some((_, name)) = child.rsplit_once('.').filter(|(parent, _)| *parent == path) {
                writeln!(xml, "<queue name=\"{name}\">\n{}</queue>", self.inside(child)).unwrap();
            }
        }
        xml
    }
}
