//! The site's settings, and the file system that an address leads to under them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use heddle_conf::FileSystemSettings;
use heddle_conf::key_stores::Authorities;

use crate::hdfs::Hdfs;
use crate::local::Local;
use crate::objects::Objects;
use crate::{Cancel, FileSystem, Location, User};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Site {
    pub(crate) values: Arc<BTreeMap<String, String>>,
    pub(crate) authorities: Authorities,
    longest_wait: Option<Duration>,
}

impl Site {
    /// The files as they are now.
    pub fn load(settings: &FileSystemSettings) -> io::Result<Self> {
        let values = settings.load().map_err(|report| io::Error::other(report.to_string()))?;
        Ok(Self { values: Arc::new(values), authorities: settings.authorities.clone(), longest_wait: None })
    }

    #[cfg(test)]
    pub(crate) fn of(values: &[(&str, &str)]) -> Self {
        let values = values.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        Self { values: Arc::new(values), ..Self::default() }
    }

    /// For a caller whom somebody is waiting for.
    pub fn waiting_at_most(self, longest: Duration) -> Self {
        Self { longest_wait: Some(longest), ..self }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub(crate) fn uses_kerberos(&self) -> bool {
        self.get("hadoop.security.authentication")
            .is_some_and(|method| method.eq_ignore_ascii_case("kerberos"))
    }

    /// To Hadoop 0 is no limit, which here leaves the default.
    pub(crate) fn timeout(&self, key: &str) -> Duration {
        let millis = self.get(key).and_then(|text| text.parse::<u32>().ok()).filter(|millis| *millis > 0);
        self.limit(millis.map_or(DEFAULT_TIMEOUT, |millis| Duration::from_millis(millis.into())))
    }

    pub(crate) fn limit(&self, wait: Duration) -> Duration {
        wait.min(self.longest_wait.unwrap_or(wait))
    }

    /// Fills in the default file system, and follows a `viewfs` mount table.
    pub fn resolve(&self, mut location: Location) -> io::Result<Location> {
        let default = Location::parse(self.get("fs.defaultFS").unwrap_or("file:///"));
        if location.authority.is_empty() && ["", &*default.scheme].contains(&&*location.scheme) {
            (location.scheme, location.authority) = (default.scheme, default.authority);
        }
        if !location.path.is_absolute() {
            return Err(io::Error::other(format!("{} is not an absolute path", location.path.display())));
        }
        if location.scheme == "viewfs" { self.follow_mount(&location) } else { Ok(location) }
    }

    fn follow_mount(&self, location: &Location) -> io::Result<Location> {
        let name = Some(&*location.authority).filter(|name| !name.is_empty());
        let name = name.or(self.get("fs.viewfs.mounttable.default.name.key")).unwrap_or("default");
        let table = format!("fs.viewfs.mounttable.{name}.");
        let mounts = self.values.iter().filter_map(|(key, target)| match key.strip_prefix(&table)? {
            "linkFallback" | "linkMergeSlash" => Some(("/", target)),
            link => Some((link.strip_prefix("link.")?, target)),
        });
        let mounts =
            mounts.filter_map(|(point, target)| Some((location.path.strip_prefix(point).ok()?, target)));
        let (rest, target) = mounts.min_by_key(|(rest, _)| rest.components().count()).ok_or_else(|| {
            io::Error::new(ErrorKind::NotFound, format!("no {table}link covers {}", location.path.display()))
        })?;
        let target = Location::parse(target);
        let path = if rest == Path::new("") { target.path.clone() } else { target.path.join(rest) };
        Ok(Location { path, ..target })
    }

    /// `location` has been [resolved](Self::resolve). HDFS is used as `user`, an object store with the site's keys,
    /// and this machine's files with the rights of the calling thread.
    pub fn open(&self, location: &Location, user: &User, cancel: &Cancel) -> io::Result<Arc<dyn FileSystem>> {
        // The HTTP client of the stores and of the KMS asks the process for its cryptography.
        let _ = heddle_security::tls::provider().install_default();
        Ok(match &*location.scheme {
            "file" => Arc::new(Local),
            "hdfs" => Arc::new(Hdfs::open(self, &location.authority, user, cancel)?),
            "s3a" | "gs" | "abfs" | "abfss" => Arc::new(Objects::open(self, location, cancel)?),
            _ => {
                let known =
                    "Heddle uses only file://, hdfs://, viewfs://, s3a://, gs://, abfs:// and abfss://";
                return Err(io::Error::new(ErrorKind::Unsupported, known));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(site: &[(&str, &str)], text: &str) -> Result<String, String> {
        Site::of(site).resolve(Location::parse(text)).map(|it| it.to_string()).map_err(|why| why.to_string())
    }

    #[test]
    fn what_an_address_leaves_out_comes_from_the_default_file_system() {
        let site = [("fs.defaultFS", "hdfs://nn:9000")];
        let all = ["/logs", "HDFS:///logs", "hdfs://other/a:b", "file:/logs", "s3a://bucket"];
        assert_eq!(
            all.map(|text| resolved(&site, text).unwrap()),
            [
                "hdfs://nn:9000/logs",
                "hdfs://nn:9000/logs",
                "hdfs://other/a:b",
                "file:///logs",
                "s3a://bucket/"
            ]
        );
        assert_eq!(resolved(&[], "/logs").unwrap(), "file:///logs");
        assert!(resolved(&site, "logs").is_err());
    }

    #[test]
    fn the_longest_mount_counts_and_no_fallback_is_needed() {
        let site = [
            ("fs.defaultFS", "viewfs://all"),
            ("fs.viewfs.mounttable.all.link./data", "hdfs://one/d"),
            ("fs.viewfs.mounttable.all.link./data/cold", "s3a://cold/"),
        ];
        assert_eq!(resolved(&site, "/data/colder").unwrap(), "hdfs://one/d/colder");
        assert_eq!(resolved(&site, "viewfs:/data/cold/x").unwrap(), "s3a://cold/x");
        assert!(resolved(&site, "/database").unwrap_err().contains("fs.viewfs.mounttable.all.link"));
    }
}
