//! The embedded store: a folder that holds the format's version a redb file, and the log of container pages.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use redb::backends::FileBackend;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};
use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use rustix::io::Errno;

use crate::format::{DISK_FORMAT, check_format};
use crate::page_log::PageLog;
use crate::{Backend, Batch, containers};

const FOLDER: &str = "store";
const FORMAT_FILE: &str = "format";
const RECORDS_FILE: &str = "records.redb";
const PAGE_LOG_FILE: &str = "containers.log";
const PAGE_LOG_GENERATION: TableDefinition<(), u64> = TableDefinition::new("containers-log");
const TABLE: TableDefinition<&str, &[u8]> = TableDefinition::new("records");
const MAX_RECORD: usize = 16 << 20;
/// Records are read once, at start-up.
const CACHE_BYTES: usize = 2 << 20;
/// Beyond the file's end, so that running work can be stored, and killed, on a disk that others have filled.
const RESERVED_BYTES: u64 = 16 << 20;
/// A small disk gives no more than one part in so many.
const RESERVED_SHARE: u64 = 8;

pub struct DiskStore {
    folder: PathBuf,
    /// `None` after a failure: redb takes nothing more until it is opened again.
    files: Option<(Database, PageLog)>,
    /// The file's length when space was last set aside.
    reserved_at: Option<u64>,
    _lock: File,
}

impl DiskStore {
    /// It writes nothing to a store that it refuses.
    pub fn open(data_dir: &Path) -> io::Result<Self> {
        let folder = data_dir.join(FOLDER);
        let lock = lock_folder(&folder).map_err(|why| {
            io::Error::other(format!("the store in {} cannot be opened: {why}", folder.display()))
        })?;
        Ok(Self { folder, files: None, reserved_at: None, _lock: lock })
    }

    fn open_files(&mut self) -> Result<(Database, PageLog), redb::Error> {
        let database = self.database()?;
        let generation = match database.begin_read()?.open_table(PAGE_LOG_GENERATION) {
            Err(TableError::TableDoesNotExist(_)) => 0,
            table => table?.get(())?.map_or(0, |stored| stored.value()),
        };
        let file = private_file().create(true).open(self.folder.join(PAGE_LOG_FILE))?;
        File::open(&self.folder)?.sync_all()?;
        Ok((database, PageLog::read(file, generation)?))
    }

    fn database(&mut self) -> Result<Database, redb::Error> {
        // A repair may cut the file, which gives the space beyond its end back.
        self.reserved_at = None;
        let path = self.folder.join(RECORDS_FILE);
        if !path.try_exists()? {
            // A crash while the file is first laid out must not leave half of one.
            let temporary = path.with_added_extension("new");
            drop(database_in(private_file().truncate(true).create(true).open(&temporary)?)?);
            fs::rename(temporary, &path)?;
            File::open(&self.folder)?.sync_all()?;
        }
        let file = private_file().open(path)?;
        if file.metadata()?.len() == 0 {
            return Err(io::Error::other(format!("{RECORDS_FILE} is empty")).into());
        }
        database_in(file)
    }

    /// redb leaves holes in its file, so those are filled too.
    fn allocate(&mut self) -> io::Result<()> {
        let path = self.folder.join(RECORDS_FILE);
        let length = fs::metadata(&path)?.len();
        if self.reserved_at != Some(length) {
            let file = private_file().open(path)?;
            let disk = fstatvfs(&file)?;
            let reserved = RESERVED_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / RESERVED_SHARE);
            fallocate(&file, FallocateFlags::KEEP_SIZE, 0, length + reserved)?;
            self.reserved_at = Some(length);
        }
        Ok(())
    }

    fn with<T>(
        &mut self,
        work: impl FnOnce(&Database, &mut PageLog) -> Result<T, redb::Error>,
    ) -> io::Result<T> {
        let (database, mut log) =
            self.files.take().map_or_else(|| self.open_files(), Ok).map_err(io::Error::other)?;
        let outcome = work(&database, &mut log).map_err(io::Error::other)?;
        self.files = Some((database, log));
        Ok(outcome)
    }
}

fn private_file() -> OpenOptions {
    OpenOptions::new().read(true).write(true).mode(0o600).clone()
}

fn database_in(file: File) -> Result<Database, redb::Error> {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    Ok(builder.create_with_backend(FileBackend::new(file))?)
}

/// Locks the folder, and checks or writes its version.
fn lock_folder(folder: &Path) -> io::Result<File> {
    folder.parent().map(fs::create_dir_all).transpose()?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = File::open(folder)?;
    lock.try_lock().map_err(|cause| match cause {
        TryLockError::WouldBlock => io::Error::other("another server uses it. Give each its own --data."),
        TryLockError::Error(cause) => cause,
    })?;
    let version = folder.join(FORMAT_FILE);
    if version.try_exists()? || folder.join(RECORDS_FILE).try_exists()? {
        let stated =
            fs::read(&version).map_err(|cause| io::Error::other(format!("{FORMAT_FILE}: {cause}")))?;
        check_format(&encoding_rs::UTF_8.decode(&stated).0, DISK_FORMAT).map_err(io::Error::other)?;
    } else {
        let temporary = version.with_added_extension("new");
        let mut file = File::create(&temporary)?;
        writeln!(file, "{DISK_FORMAT}")?;
        file.sync_all()?;
        fs::rename(temporary, version)?;
        folder.parent().map(|parent| File::open(parent.join("."))?.sync_all()).transpose()?;
    }
    // It holds the keys that sign tokens, and a copy from a backup may be open to all.
    lock.set_permissions(Permissions::from_mode(0o700))?;
    Ok(lock)
}

impl Backend for DiskStore {
    fn place(&self) -> String {
        format!("in {}", self.folder.display())
    }

    fn max_record(&self) -> usize {
        MAX_RECORD
    }

    fn load(&mut self) -> io::Result<Vec<(String, Vec<u8>)>> {
        self.with(|database, log| {
            let table = match database.begin_read()?.open_table(TABLE) {
                Err(TableError::TableDoesNotExist(_)) => return Ok(Vec::new()),
                table => table?,
            };
            let mut records = Batch::new();
            for record in table.iter()? {
                let (key, value) = record?;
                records.insert(key.value().to_owned(), Some(value.value().to_vec()));
            }
            records.extend(log.pages.clone());
            Ok(records.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
        })
    }

    fn commit(&mut self, batch: &Batch) -> io::Result<()> {
        self.with(|database, log| {
            let (pages, mut records): (Vec<_>, Vec<_>) =
                batch.iter().partition(|(key, _)| key.starts_with(containers::PREFIX));
            let pages: Batch = pages.into_iter().map(|(key, value)| (key.clone(), value.clone())).collect();
            let is_logged = pages.is_empty() || log.append(pages);
            if is_logged && records.is_empty() {
                return Ok(());
            }
            let transaction = database.begin_write()?;
            if !is_logged {
                records.extend(&log.pages);
                transaction.open_table(PAGE_LOG_GENERATION)?.insert((), log.generation() + 1)?;
            }
            let mut table = transaction.open_table(TABLE)?;
            for (key, value) in records {
                match value {
                    Some(value) => table.insert(&**key, &**value)?,
                    None => table.remove(&**key)?,
                };
            }
            drop(table);
            transaction.commit()?;
            if !is_logged {
                log.begin_next_generation();
            }
            Ok(())
        })
    }

    /// A file system that cannot set space aside is not short of it.
    fn reserve_space(&mut self) -> bool {
        let error = self.allocate().err().as_ref().and_then(Errno::from_io_error);
        !matches!(error, Some(Errno::NOSPC | Errno::DQUOT))
    }
}
