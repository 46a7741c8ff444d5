//! The agent's local folders.

use std::env;
use std::path::{Path, PathBuf};

use super::nm;
use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};
use crate::{values, xml};

const LOG_ROOT: &str = "${yarn.log.dir}";

/// `${user.name}` is left standing where the environment has no `USER`, as under some service managers.
fn with_user_name(text: &str) -> String {
    const USER: &str = "${user.name}";
    if text.contains(USER) {
        text.replace(USER, crate::login::name().unwrap_or("heddle"))
    } else {
        text.to_owned()
    }
}

pub(super) fn tmp_dir(reader: &ConfReader) -> PathBuf {
    let written = reader.word("hadoop.tmp.dir").map(|text| with_user_name(&text));
    written
        .and_then(|text| xml::local_path(&text, &reader.folder))
        .unwrap_or_else(|| env::temp_dir().join("hadoop"))
}

pub(super) fn folders(reader: &ConfReader, setting: &str, tmp_dir: &Path) -> Vec<PathBuf> {
    // Hadoop's start-up scripts supply this property.
    let log_root = ["YARN_LOG_DIR", "HADOOP_LOG_DIR"].iter().find_map(|name| env::var(name).ok());
    let log_root = log_root.unwrap_or_else(|| tmp_dir.join("logs").display().to_string());
    let folder = |text: &str| -> Result<PathBuf, Problem> {
        let text = with_user_name(text).replace(LOG_ROOT, &log_root);
        let path = xml::local_path(&text, &reader.folder).filter(|_| !text.contains("${"));
        path.ok_or_else(|| {
            problem(format!("{} is not a local folder.", quoted(&text)), "Write its whole path.")
        })
    };
    reader.parsed(&nm(setting), |text| values::list(text).map(folder).collect()).unwrap_or_default()
}
