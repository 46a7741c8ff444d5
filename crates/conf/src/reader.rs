//! Typed reads that note every fault, and every key that was asked for.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_policy::Millis;
use heddle_policy::config::keys;

use crate::file_access::FileAccess;
use crate::properties::{Layer, Properties, Property, current_name};
use crate::report::{Finding, Half, Place, Problem, Report, SourceFile, Unserved, problem, quoted};
use crate::{property_file, values, xml};

/// A read that fails notes an error and answers `None`, so that one pass finds every fault.
pub(super) struct ConfReader {
    pub properties: Properties,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub file_access: FileAccess,
    /// The file to blame for a key that is missing.
    pub main_file: Place,
    report: RefCell<Report>,
    /// The keys whose present value was read.
    used: RefCell<HashSet<String>>,
    /// The keys outside any queue that were looked for, set or not: the words that Heddle knows.
    asked: RefCell<BTreeSet<String>>,
    /// The keys whose value made no sense.
    failed: RefCell<HashSet<String>>,
}

impl ConfReader {
    pub fn new(folder: &Path) -> Self {
        Self {
            properties: Properties::default(),
            folder: folder.to_owned(),
            file_access: FileAccess::default(),
            main_file: Place::BuiltIn,
            report: RefCell::default(),
            used: RefCell::default(),
            asked: RefCell::default(),
            failed: RefCell::default(),
        }
    }

    pub fn finish(self) -> (Properties, Report) {
        (self.properties, self.report.into_inner().sorted())
    }

    pub fn set(&mut self, key: &str, property: Property) {
        if property.value.is_some() && !self.properties.is_locked(key) {
            self.used.get_mut().remove(current_name(key));
        }
        let warning = self.properties.set(key, property);
        self.report.get_mut().warnings.extend(warning);
    }

    /// A file's properties, not yet laid over the others.
    pub fn properties_of(&self, file: &Arc<SourceFile>, layer: Layer) -> Vec<(String, Property)> {
        let (found, Report { errors, warnings, .. }) =
            property_file::read(file, &self.folder, &self.file_access, layer);
        self.report.borrow_mut().errors.extend(errors);
        self.report.borrow_mut().warnings.extend(warnings);
        found
    }

    pub fn add(&mut self, file: &Arc<SourceFile>, layer: Layer) {
        for (key, property) in self.properties_of(file, layer) {
            self.set(&key, property);
        }
    }

    pub fn open(&self, path: &Path) -> Option<Arc<SourceFile>> {
        self.file_access.read(path).map_err(|error| self.note_error(*error)).ok()
    }

    pub fn note_error(&self, error: Finding) {
        self.report.borrow_mut().errors.push(error);
    }

    pub fn note_warning(&self, warning: Finding) {
        self.report.borrow_mut().warnings.push(warning);
    }

    pub fn note_unserved(&self, feature: &'static str, half: Half, key: &str) {
        let all = &mut self.report.borrow_mut().unserved;
        match all.iter_mut().find(|known| known.feature == feature) {
            Some(known) => drop(known.keys.insert(key.to_owned())),
            None => all.push(Unserved { feature, half, keys: [key.to_owned()].into() }),
        }
    }

    /// For errors that an agent would meet as well.
    pub fn note_agent_refusal(&self, is_refused: bool) {
        self.report.borrow_mut().refuses_agent |= is_refused;
    }

    pub fn error_count(&self) -> usize {
        self.report.borrow().errors.len()
    }

    /// Runs the agent's `read`, and turns the errors that it alone finds into warnings.
    pub fn as_agent<T>(&self, read: impl FnOnce(&Self) -> T) -> T {
        let before = self.error_count();
        let settings = read(self);
        let Report { errors, warnings, refuses_agent, .. } = &mut *self.report.borrow_mut();
        let found = errors.split_off(before);
        *refuses_agent |= !found.is_empty();
        let own = found.into_iter().filter(|finding| !errors.contains(finding));
        warnings.extend(
            own.map(|it| Finding { message: format!("{} An agent would not start.", it.message), ..it }),
        );
        settings
    }

    fn place_of(&self, key: &str) -> &Place {
        let written = self.properties.property(key).filter(|property| property.layer != Layer::Default);
        written.map_or(&self.main_file, |property| &property.place)
    }

    pub fn error(&self, key: &str, problem: Problem) {
        self.note_error(problem.at(self.place_of(key), Some(key)));
    }

    pub fn warn(&self, key: &str, problem: Problem) {
        self.note_warning(problem.at(self.place_of(key), Some(key)));
    }

    /// Whether the operator set this key.
    pub fn is_set(&self, key: &str) -> bool {
        self.properties.property(key).is_some_and(|property| property.layer != Layer::Default)
    }

    /// The first of these keys that is set, for a message to point at.
    pub fn first_set<'a>(&self, keys: &[&'a str]) -> &'a str {
        keys.iter().find(|key| self.is_set(key)).unwrap_or(&keys[0])
    }

    pub fn mark_used(&self, key: &str) {
        if self.properties.property(key).is_some() {
            self.used.borrow_mut().insert(key.to_owned());
        }
    }

    pub fn unused_keys(&self) -> Vec<&str> {
        let used = self.used.borrow();
        let all = self.properties.starting_with("").map(|(key, _)| key);
        all.filter(|key| self.is_set(key) && !used.contains(*key)).collect()
    }

    pub fn asked_keys(&self) -> BTreeSet<String> {
        self.asked.borrow().clone()
    }

    /// The value, expanded but not trimmed.
    pub fn text(&self, key: &str) -> Option<String> {
        let is_named_by_operator = |rest: &str| rest.starts_with("root.") || rest.starts_with("user.");
        if !key.strip_prefix(keys::CAPACITY).is_some_and(is_named_by_operator) {
            self.asked.borrow_mut().insert(key.to_owned());
        }
        self.mark_used(key);
        self.properties.expanded(key).map_err(|problem| self.error(key, problem)).ok()?
    }

    /// The value trimmed, unless that leaves nothing.
    pub fn word(&self, key: &str) -> Option<String> {
        self.text(key).map(|text| text.trim().to_owned()).filter(|word| !word.is_empty())
    }

    pub fn parsed<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T, Problem>) -> Option<T> {
        let parsed = parse(&self.text(key)?).map_err(|problem| self.error(key, problem)).ok();
        if parsed.is_none() {
            self.failed.borrow_mut().insert(key.to_owned());
        }
        parsed
    }

    pub fn has_failed(&self, key: &str) -> bool {
        self.failed.borrow().contains(key)
    }

    pub fn int(&self, key: &str) -> Option<i32> {
        self.parsed(key, values::int)
    }

    pub fn long(&self, key: &str) -> Option<i64> {
        self.parsed(key, values::long)
    }

    pub fn float(&self, key: &str) -> Option<f32> {
        self.parsed(key, values::float)
    }

    /// A count or a time that is at least `least`.
    pub fn at_least<T: TryFrom<i64>>(&self, key: &str, least: i64) -> Option<T> {
        self.parsed(key, |text| {
            let number = Some(values::long(text)?).filter(|number| *number >= least);
            number.and_then(|number| number.try_into().ok()).ok_or_else(|| {
                problem(format!("{} is out of range.", text.trim()), format!("Use a number from {least} up."))
            })
        })
    }

    /// Seconds, as milliseconds.
    pub fn seconds(&self, key: &str, least: i64) -> Option<Millis> {
        self.at_least::<Millis>(key, least).map(|seconds| seconds.saturating_mul(1000))
    }

    /// A count for which zero and less mean that there is no limit.
    pub fn positive(&self, key: &str) -> Option<u32> {
        self.int(key).filter(|count| *count > 0).map(i32::unsigned_abs)
    }

    /// Anything but `true` or `false` gives the default, as in Hadoop.
    pub fn flag(&self, key: &str, default: bool) -> bool {
        let Some(text) = self.word(key) else { return default };
        values::flag(&text).unwrap_or_else(|| {
            let message =
                format!("{} is neither true nor false, so the default, {default}, holds.", quoted(&text));
            self.warn(key, problem(message, "Write true or false."));
            default
        })
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        self.text(key).map(|text| values::list(&text).map(str::to_owned).collect()).unwrap_or_default()
    }

    /// A local file. A relative path starts at the configuration folder.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        let name = self.word(key)?;
        let path = xml::local_path(&name, &self.folder);
        if path.is_none() {
            self.error(
                key,
                problem(format!("{} is not a local file.", quoted(&name)), "Copy it to this machine."),
            );
        }
        path
    }
}
