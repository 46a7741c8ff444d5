//! A configuration folder, file by file, and what loading it says. Keys here shorten `yarn.scheduler.capacity.` to
//! `C.` and `yarn.scheduler.fair.` to `F.`.

use std::fs;

use heddle_conf::{Finding, Loaded, Report, Source, load};
use heddle_policy::config::{CapacityQueueSpec, FairQueueSpec};
use tempfile::TempDir;

pub const ONE_QUEUE: &str = "C.root.queues=a; C.root.a.capacity=100";

pub fn long(key: &str) -> String {
    let expand = |short, long| key.strip_prefix(short).map(|rest| format!("yarn.scheduler.{long}.{rest}"));
    expand("C.", "capacity").or(expand("F.", "fair")).unwrap_or(key.to_owned())
}

/// `key=value; key=value` as a file in which the n-th setting is on line n + 1.
pub fn xml(settings: &str) -> String {
    let property = |(key, value): (&str, &str)| {
        format!("<property><name>{}</name><value>{value}</value></property>\n", long(key.trim()))
    };
    let properties: String = settings.split(';').filter_map(|it| it.split_once('=')).map(property).collect();
    format!("<configuration>\n{properties}</configuration>\n")
}

pub struct Folder(pub TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    pub fn site(self, settings: &str) -> Self {
        self.with("yarn-site.xml", xml(settings))
    }

    pub fn capacity(settings: &str) -> Self {
        Self::empty().with("capacity-scheduler.xml", xml(settings))
    }

    pub fn fair(site: &str, allocations: &str) -> Self {
        Self::empty()
            .site(&format!("yarn.resourcemanager.scheduler.class=FairScheduler; {site}"))
            .with("fair-scheduler.xml", format!("<allocations>{allocations}</allocations>"))
    }

    pub fn source(&self) -> Source {
        Source::folder(self.0.path())
    }

    #[track_caller]
    pub fn accepted(&self) -> Loaded {
        load(&self.source()).unwrap_or_else(|report| panic!("refused: {report}"))
    }

    #[track_caller]
    pub fn clean(&self) -> Loaded {
        let loaded = self.accepted();
        assert_eq!(loaded.warnings.iter().map(Finding::to_string).collect::<Vec<_>>(), [""; 0]);
        loaded
    }

    #[track_caller]
    pub fn refused(&self) -> Report {
        load(&self.source()).map(drop).expect_err("accepted")
    }

    /// The one error, which says this.
    #[track_caller]
    pub fn error(&self, says: &str) -> Finding {
        only(self.refused().errors, says)
    }

    /// The one warning, which says this.
    #[track_caller]
    pub fn warning(&self, says: &str) -> Finding {
        only(self.accepted().warnings, says)
    }
}

#[track_caller]
pub fn only(mut findings: Vec<Finding>, says: &str) -> Finding {
    let texts: Vec<String> = findings.iter().map(Finding::to_string).collect();
    assert!(matches!(&texts[..], [text] if text.contains(says)), "expected one {says:?}, got {texts:#?}");
    findings.remove(0)
}

#[track_caller]
pub fn queue<'a>(loaded: &'a Loaded, path: &str) -> &'a CapacityQueueSpec {
    loaded.scheduler.as_capacity().unwrap().root.find(path).unwrap()
}

#[track_caller]
pub fn pool<'a>(loaded: &'a Loaded, path: &str) -> &'a FairQueueSpec {
    loaded.scheduler.as_fair().unwrap().root.find(path).unwrap()
}
