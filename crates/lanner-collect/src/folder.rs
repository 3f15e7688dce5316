//! Finds the photos in a folder, and tells whether one is the file that it was.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::time::UNIX_EPOCH;

use image::ImageFormat;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::Result;
use crate::error::invalid;

const MAX_FILE_BYTES: u64 = 4 << 30;
/// Photos that cannot be decoded, which should be reported rather than passed over.
const OTHER_EXTENSIONS: [&str; 4] = ["heic", "heif", "jp2", "jxl"];

/// A file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    /// Its path within the folder.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

/// What identifies the content of a file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub bytes: i64,
    /// Nanoseconds since 1970.
    pub modified: i64,
    pub hash: i64,
}

fn size_and_time(metadata: &Metadata) -> (i64, i64) {
    let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    (metadata.len() as i64, age.unwrap_or_default().as_nanos() as i64)
}

impl Stamp {
    /// The file's stamp, if it still has this content or cannot be read. It is read only if just its time differs.
    pub fn renewed(self, path: &Path) -> Option<Self> {
        match fs::metadata(path).as_ref().map(size_and_time) {
            Ok((bytes, _)) if bytes != self.bytes => None,
            Ok((_, modified)) if modified != self.modified => {
                read(path).map_or(Some(self), |content| Some(content.stamp).filter(|stamp| stamp.hash == self.hash))
            }
            _ => Some(self),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Content {
    pub stamp: Stamp,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

pub fn read(path: &Path) -> io::Result<Content> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(if metadata.is_file() { "it is over 4 GiB" } else { "it is not a regular file" }));
    }
    let ((size, modified), bytes) = (size_and_time(&metadata), fs::read(path)?);
    Ok(Content { stamp: Stamp { bytes: size, modified, hash: xxhash_rust::xxh3::xxh3_64(&bytes) as i64 }, bytes })
}

pub fn is_named_as_photo(path: &Path) -> bool {
    let is_other =
        |extension| OTHER_EXTENSIONS.iter().any(|other| std::ffi::OsStr::eq_ignore_ascii_case(extension, other));
    ImageFormat::from_path(path).is_ok() || path.extension().is_some_and(is_other)
}

/// TIFF does not count: raw files start like it, and would give their thumbnails.
fn starts_as_photo(path: &Path) -> bool {
    let mut start = [0; 16];
    let format =
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).map(|()| image::guess_format(&start));
    matches!(format, Ok(Ok(ImageFormat::Jpeg | ImageFormat::Png | ImageFormat::WebP)))
}

/// The photos in a folder and below it, but for hidden ones, as COLMAP names them: by their paths within it, with slashes.
pub fn list(folder: &Path) -> Result<(Vec<String>, Vec<Skipped>)> {
    fs::read_dir(folder).map_err(|cause| lanner::Error::Io { path: folder.into(), cause })?;
    let (mut names, mut skipped) = (Vec::new(), Vec::new());
    let within = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
    let name_of = |path: &Path| within(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    for entry in
        WalkDir::new(folder).min_depth(1).follow_links(true).into_iter().filter_entry(|entry| !is_hidden(entry.path()))
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry)
                if !(is_named_as_photo(entry.path())
                    || entry.file_type().is_file() && starts_as_photo(entry.path())) => {}
            Ok(entry) if within(entry.path()).to_str().is_some() => names.push(name_of(entry.path())),
            Ok(entry) => skipped.push(Skipped { name: name_of(entry.path()), reason: "its name is not UTF-8".into() }),
            Err(error) => {
                // A loop of links holds nothing new.
                if let Some((path, cause)) = error.path().zip(error.io_error()).filter(|(path, _)| !is_hidden(path)) {
                    skipped.push(Skipped { name: name_of(path), reason: cause.to_string() });
                }
            }
        }
    }
    if names.is_empty() && skipped.is_empty() {
        return invalid(format!("{} has no photos", folder.display()));
    }
    Ok((names, skipped))
}
