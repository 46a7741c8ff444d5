//! Hadoop's IndexedFile: the logs one after another, and then a list of them as serialized Java objects.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use heddle_policy::AppId;
use ring::digest::{SHA256, digest};

use super::Upload;
use super::block::{Block, Compression, Output};
use super::contents::{Contents, Log, Logs, MAX_ENTRIES, Place};
use crate::java::data::{damaged, read_array, read_bytes};
use crate::java::reader::Value;
use crate::java::writer::Object;
use crate::{FileStatus, Source};

const CONTROLLER: &str =
    "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController";
const ACCESS_TYPE: &str = "org.apache.hadoop.yarn.api.records.ApplicationAccessType";
/// The list's length, and the application's hash.
const TAIL_BYTES: u64 = 36;

fn hash_of(app: AppId) -> Vec<u8> {
    digest(&SHA256, app.to_string().as_bytes()).as_ref().to_vec()
}

fn nested(name: &str, version: i64, fields: Vec<(&'static str, Object)>) -> Object {
    Object::Instance { class: format!("{CONTROLLER}${name}"), version, fields }
}

pub(super) fn write(upload: &Upload<'_>, name: &str, file: &mut dyn Write) -> io::Result<()> {
    let (mut out, hash, text) =
        (Output::new(file), hash_of(upload.app), |text: &str| Object::Text(text.to_owned()));
    let long = |value: u64| Object::Long(value as i64);
    out.write_all(&hash)?;
    let mut containers = Vec::new();
    for (container, logs) in upload.containers {
        let (id, mut entries) = (container.to_string(), Vec::new());
        for log in logs {
            let (range, _) = out.block(upload.compression(), |out| upload.copy(log, out))?;
            let fields = vec![
                ("fileCompressedSize", long(range.end - range.start)),
                ("fileSize", long(log.bytes)),
                ("lastModifiedTime", long(log.modified)),
                ("startIndex", long(range.start)),
                ("containerId", text(&id)),
                ("fileName", text(&log.name)),
            ];
            entries.push(nested("IndexedFileLogMeta", 1, fields));
        }
        containers.push((text(&id), Object::List(entries)));
    }
    let cycle = vec![
        ("uploadTimeStamp", long(upload.time)),
        ("logMetas", Object::Map(containers)),
        ("remoteNodeLogFileName", text(name)),
    ];
    let view_acl =
        upload.view_acl.map(|acl| (Object::Constant { class: ACCESS_TYPE, name: "VIEW_APP" }, text(acl)));
    let fields = vec![
        ("version", Object::Int(1)),
        ("acls", Object::Map(view_acl.into_iter().collect())),
        ("compressName", text(upload.compression().name())),
        ("logMetas", Object::List(vec![nested("IndexedPerAggregationLogMeta", 3_929_298_383, cycle)])),
        ("nodeId", text(&upload.node.to_string())),
        ("user", text(upload.owner)),
    ];
    let list = nested("IndexedLogsMeta", 5_439_875_373, fields).serialize()?;
    out.write_all(&[&list[..], &(list.len() as u32).to_be_bytes(), &hash].concat())?;
    out.flush()
}

/// While a NodeManager appends to a file, another beside it says where the last whole upload ends.
pub(super) fn good_length(
    files: &dyn Source,
    path: &Path,
    siblings: &[(PathBuf, FileStatus)],
) -> Option<u64> {
    let (own, name) = (path.to_str()?, path.file_name()?.as_encoded_bytes());
    let is_own = |note: &Path| note.to_str()?.strip_suffix("-checksum").map(|node| own.starts_with(node));
    siblings.iter().filter(|(note, _)| is_own(note) == Some(true)).find_map(|(note, status)| {
        let input = &mut files.read(note, 0..status.length.min(4096)).ok()?;
        let length = u32::from_be_bytes(read_array(input).ok()?);
        (read_bytes(input, length.into()).ok()? == name)
            .then(|| read_array(input).ok().map(u64::from_be_bytes))?
    })
}

pub(super) fn read(files: &dyn Source, path: &Path, length: u64, app: AppId) -> io::Result<Contents> {
    let tail = Block::before(length, TAIL_BYTES)?;
    let bytes = tail.whole(files, path)?;
    if bytes[4..] != hash_of(app) {
        return Err(damaged("it ends as neither a TFile nor an IndexedFile of this application does"));
    }
    let list = Block::before(tail.range.start, u32::from_be_bytes(read_array(&mut &*bytes)?).into())?;
    let list = Value::deserialize(&list.whole(files, path)?)?;
    let compression = Compression::named(list.field("compressName").text().unwrap_or("none"))?;
    let view_acl = list.field("acls").pairs().find(|(kind, _)| kind.text() == Some("VIEW_APP"));
    let mut contents = Contents {
        owner: list.field("user").text().map(str::to_owned),
        view_acl: view_acl.and_then(|(_, acl)| acl.text()).map(str::to_owned),
        ..Contents::default()
    };
    let log = |entry: &Value| {
        let number = |name| entry.field(name).number().ok_or_else(|| damaged(format!("a log has no {name}")));
        Ok(Log {
            name: format!("{:.1024}", entry.field("fileName").text().unwrap_or_default()),
            bytes: number("fileSize")?.max(0) as u64,
            modified: number("lastModifiedTime")?.max(0) as u64,
            place: Place::Block(Block::at(
                number("startIndex")?,
                number("fileCompressedSize")?,
                compression,
                length,
            )?),
        })
    };
    // An object may be referred to many times, so a short list can stand for a long one.
    let mut entries = 0;
    for (id, logs) in list.field("logMetas").items().iter().flat_map(|cycle| cycle.field("logMetas").pairs())
    {
        entries += 1 + logs.items().len();
        if entries > MAX_ENTRIES {
            return Err(damaged(format!("it lists over {MAX_ENTRIES} logs")));
        }
        if let Some(id) = id.text().and_then(|id| id.parse().ok()) {
            let logs = logs.items().iter().map(log).collect::<io::Result<_>>()?;
            contents.containers.entry(id).or_default().push(Logs::Listed(logs));
        }
    }
    Ok(contents)
}
