//! COLMAP's SQLite database. Each photo and each block of pairs is one transaction, so a run may be killed at any moment.

mod pairs;
mod photos;

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension};

use crate::Settings;

const FORMAT_VERSION: f64 = 1.0;
/// In SQLite's header, where it marks a file as ours without SQLite having touched it.
const APPLICATION_ID: [u8; 4] = *b"Lnnr";
const APPLICATION_ID_OFFSET: usize = 68;

pub type Attempt<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Keeps other runs out, but not readers. The system releases it if the process dies.
struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    fn take(database: &Path) -> Attempt<Self> {
        let path = database.with_added_extension("lanner-lock");
        let file = File::options().append(true).create(true).open(&path)?;
        // Where files cannot be locked, the tables' keys still stop a second run.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err("another run is writing it".into());
        }
        Ok(Self { path, _file: file })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

pub struct Database {
    connection: Connection,
    _lock: Lock,
}

fn check_is_ours(path: &Path) -> Attempt<()> {
    let mut header = Vec::new();
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Ok(metadata) if !metadata.is_file() => return Err("it is not a regular file".into()),
        _ => File::open(path)?.take(APPLICATION_ID_OFFSET as u64 + 4).read_to_end(&mut header)?,
    };
    if header.is_empty() || header.get(APPLICATION_ID_OFFSET..) == Some(&APPLICATION_ID) {
        return Ok(());
    }
    Err("it is not a database that Lanner made, so it was left as it is; name another file".into())
}

impl Database {
    pub fn open(path: &Path, settings: &Settings) -> Attempt<Self> {
        // SQLite gives some relative names, such as ":memory:", a meaning of its own.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        check_is_ours(&path)?;
        let lock = Lock::take(&path)?;
        let mut connection = Connection::open_with_flags(&path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        connection.execute_batch("PRAGMA page_size = 32768; PRAGMA foreign_keys = ON")?;
        let transaction = connection.transaction()?;
        if !transaction.table_exists(None, "lanner_settings")? {
            transaction.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.execute("INSERT INTO lanner_settings VALUES ('format_version', ?)", [FORMAT_VERSION])?;
        }
        keep_settings(&transaction, settings)?;
        transaction.commit()?;
        // With a log, a commit needs no wait for the disk, and a loss of power costs only the latest ones.
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
        connection.set_prepared_statement_cache_capacity(32);
        Ok(Self { connection, _lock: lock })
    }
}

fn keep_settings(connection: &Connection, settings: &Settings) -> Attempt<()> {
    let stored = |name: &str| {
        connection
            .query_row("SELECT value FROM lanner_settings WHERE name = ?", [name], |row| row.get::<_, f64>(0))
            .optional()
    };
    if let Some(version) = stored("format_version")?.filter(|&version| version > FORMAT_VERSION) {
        return Err(format!("its format is version {version}, which needs a later Lanner").into());
    }
    let has_photos = connection.prepare("SELECT 1 FROM images")?.exists([])?;
    for (name, value, _) in settings.table() {
        match stored(name)? {
            Some(old) if old == value => {}
            Some(old) if has_photos => {
                return Err(
                    format!("it was made with {name} {old}, not {value}; use that, or name another file").into()
                );
            }
            _ => _ = connection.execute("INSERT OR REPLACE INTO lanner_settings VALUES (?, ?)", (name, value))?,
        }
    }
    Ok(())
}
