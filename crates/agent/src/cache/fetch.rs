//! One resource, from its description to its files on this machine.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_conf::AgentSettings;
use heddle_files::{Cancel, FileStatus, Location, Site, Source, User};
use heddle_wire::messages::{self as pb, LocalResourceType, LocalResourceVisibility};
use regex::Regex;
use sha1::{Digest, Sha1};

use super::Requester;
use super::local::{Local, WORLD_READS};
use super::unpack::{Format, TreeWriter};
use crate::disk::Disk;

/// Of a resource that comes with the request, as Base64 in its URL's user information.
pub const INLINE_SCHEME: &str = "heddle-inline";
const WORLD_ENTERS: u32 = 0o001;
/// Links in a source folder may form a circle.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Debug)]
pub struct Resource {
    pub location: Location,
    pub inline: Option<Arc<[u8]>>,
    /// The last part of the path.
    pub name: String,
    pub timestamp: i64,
    pub kind: LocalResourceType,
    pub visibility: LocalResourceVisibility,
    pub pattern: Option<String>,
}

/// Why a resource's description is refused. Each message follows the resource's name.
#[derive(Debug, thiserror::Error)]
pub enum InvalidResource {
    #[error("has no URL")]
    NoUrl,
    #[error("has no absolute path to a file")]
    NoPath,
    #[error("is not Base64")]
    NotBase64,
    #[error("has no type")]
    NoType,
    #[error("has no visibility")]
    NoVisibility,
    #[error("does not name a place inside the working folder")]
    OutsideWorkDir,
}

impl Resource {
    pub fn read(resource: &pb::LocalResource) -> Result<Self, InvalidResource> {
        let url = resource.resource.as_ref().ok_or(InvalidResource::NoUrl)?;
        let path = PathBuf::from(url.file());
        let name = path.file_name().filter(|_| path.is_absolute()).ok_or(InvalidResource::NoPath)?;
        let scheme = Some(url.scheme()).filter(|scheme| !scheme.is_empty()).unwrap_or("file").to_lowercase();
        let port = if url.port() > 0 { format!(":{}", url.port()) } else { String::new() };
        let decode = || BASE64_STANDARD.decode(url.user_info()).map_err(|_| InvalidResource::NotBase64);
        let inline = (scheme == INLINE_SCHEME).then(decode).transpose()?;
        let authority = match &inline {
            // The cache then tells contents apart.
            Some(bytes) => format!("{:x}", Sha1::digest(bytes)),
            None if scheme.starts_with("abfs") => format!("{}@{}", url.user_info(), url.host()),
            None => format!("{}{port}", url.host()),
        };
        Ok(Self {
            name: name.to_string_lossy().into_owned(),
            location: Location { scheme, authority, path },
            inline: inline.map(Into::into),
            timestamp: resource.timestamp,
            kind: resource.r#type.and_then(|kind| kind.try_into().ok()).ok_or(InvalidResource::NoType)?,
            visibility: resource
                .visibility
                .and_then(|it| it.try_into().ok())
                .ok_or(InvalidResource::NoVisibility)?,
            pattern: resource.pattern.clone(),
        })
    }

    pub fn url(&self) -> String {
        self.location.to_string()
    }

    /// Puts the resource in the empty folder `into`, under its own name, and returns its size.
    pub fn fetch(
        &self,
        requester: &Requester,
        settings: &AgentSettings,
        into: &Path,
        cancel: &Cancel,
    ) -> io::Result<u64> {
        let tree = |root: &Path| {
            let (disk, reserve, cancel) = (into.to_owned(), settings.disk_reserve, cancel.clone());
            TreeWriter::new(root, settings.max_resource_bytes).guarded_by(move |written| {
                cancel.check()?;
                require_room(&disk, reserve, written)
            })
        };
        let (name, mut copy) = (Path::new(&self.name), tree(into));
        let is_folder = match &self.inline {
            Some(bytes) => copy.add_file(name, &**bytes).map(|_| false)?,
            None => {
                let (source, path) = self.open(requester, settings, cancel)?;
                let status = self.check(&*source, &path)?;
                self.copy_all(&*source, &path, status, &mut copy, name)?;
                status.is_folder
            }
        };
        let copied = copy.finish()?;
        let format = Format::of(&self.name).filter(|_| !is_folder && self.kind != LocalResourceType::File);
        let Some(format) = format else { return Ok(copied) };

        let folder = into.join(name);
        let archive = File::open(&folder)?;
        fs::remove_file(&folder)?;
        fs::create_dir(&folder)?;
        let mut tree = tree(&folder);
        if self.kind == LocalResourceType::Pattern && format == Format::Jar {
            let whole = format!("^(?:{})$", self.pattern.as_deref().unwrap_or(".*"));
            tree.add_file(name, &archive)?;
            tree.unpack(archive, format, Some(&Regex::new(&whole).map_err(io::Error::other)?))?;
        } else {
            tree.unpack(archive, format, None)?;
        }
        tree.finish()
    }

    pub fn is_public(&self) -> bool {
        self.visibility == LocalResourceVisibility::Public
    }

    fn open(
        &self,
        requester: &Requester,
        settings: &AgentSettings,
        cancel: &Cancel,
    ) -> io::Result<(Arc<dyn Source>, PathBuf)> {
        // A local file needs none of the site's files, which may be broken.
        let site = if self.location.scheme == "file" {
            Site::default()
        } else {
            Site::load(&settings.file_systems)?
        };
        let location = site.resolve(self.location.clone())?;
        let source: Arc<dyn Source> = match &*location.scheme {
            "file" => Arc::new(Local::new(requester, self.is_public())),
            _ => site.open(
                &location,
                &User::Named { name: requester.user.clone(), tokens: requester.tokens.clone() },
                cancel,
            )?,
        };
        Ok((source, location.path))
    }

    /// Makes sure that the source is what was submitted.
    fn check(&self, source: &dyn Source, path: &Path) -> io::Result<FileStatus> {
        let status = source.status(path)?;
        if self.is_public() {
            require_public(source, path, &status, None)?;
        }
        let is_same = match source.is_object_store() {
            true => status.is_folder || status.modified_ms / 1000 == self.timestamp / 1000,
            false => status.modified_ms == self.timestamp,
        };
        if !is_same {
            let (expected, was) = (self.timestamp, status.modified_ms);
            return Err(io::Error::other(format!(
                "it changed on src filesystem (expected {expected}, was {was})"
            )));
        }
        Ok(status)
    }

    fn copy_all(
        &self,
        source: &dyn Source,
        from: &Path,
        status: FileStatus,
        tree: &mut TreeWriter,
        name: &Path,
    ) -> io::Result<()> {
        if !status.is_folder {
            return tree.add_file(name, source.read(from, 0..status.length)?).map(drop);
        }
        if name.components().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("its folders are nested over {MAX_DEPTH} deep")));
        }
        tree.add_folder(name)?;
        for (child, status) in source.children(from)? {
            if self.is_public() {
                require_public(source, &child, &status, Some(from))?;
            }
            self.copy_all(source, &child, status, tree, &name.join(child.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }
}

/// Everybody gets a public copy, so everybody must be able to read the original. `open` is known to be so.
fn require_public(
    source: &dyn Source,
    path: &Path,
    status: &FileStatus,
    open: Option<&Path>,
) -> io::Result<()> {
    if source.is_object_store() {
        return Ok(());
    }
    let needed = if status.is_folder { WORLD_READS | WORLD_ENTERS } else { WORLD_READS };
    let mut is_public = status.mode & needed == needed;
    let real = source.real_path(path)?;
    for way in [path].into_iter().chain((real != path).then_some(&*real)) {
        for folder in way.ancestors().skip(1).take_while(|folder| Some(*folder) != open) {
            is_public = is_public && source.status(folder)?.mode & WORLD_ENTERS != 0;
        }
    }
    let refusal = "it is not publicly accessible, so it cannot be in the public cache";
    is_public.then_some(()).ok_or_else(|| io::Error::other(refusal))
}

fn require_room(folder: &Path, reserve: Option<u64>, written: u64) -> io::Result<()> {
    if Disk::under(folder, reserve).is_ok_and(|disk| disk.is_low() && written > disk.negligible_bytes()) {
        let why = "it would fill the disk (heddle.agent.disk-reserve-mb)";
        return Err(io::Error::new(io::ErrorKind::StorageFull, why));
    }
    Ok(())
}
