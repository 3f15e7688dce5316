//! Writing results.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ndarray_npy::NpzWriter;
use tempfile::NamedTempFile;
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

/// Of the JSON and of the `.npz` files.
pub const FORMAT_VERSION: u32 = 1;

/// Prints to stdout. A reader that stops early, like `head`, is no error.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot print the result"),
        _ => Ok(()),
    }
}

/// Refuses an output that would replace an input.
pub fn check_spares_inputs(
    outputs: impl IntoIterator<Item: AsRef<Path>>,
    inputs: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<()> {
    let inputs: HashSet<_> = inputs.into_iter().flat_map(fs::canonicalize).collect();
    for output in outputs.into_iter().flat_map(fs::canonicalize) {
        ensure!(!inputs.contains(&output), "{} is an input, and would be overwritten", output.display());
    }
    Ok(())
}

/// Replaces a file by a new one that `fill` has written, or leaves it as it was.
pub fn replace_file<E: From<io::Error>>(
    path: &Path,
    fill: impl FnOnce(&NamedTempFile) -> Result<(), E>,
) -> Result<(), E> {
    // A link keeps pointing at the new content.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().filter(|_| path.is_file() || !path.exists());
    let folder = folder.ok_or_else(|| io::Error::other("it is not a regular file"))?;
    let temporary = tempfile::Builder::new().prefix(".lanner").make_in(folder, |path| File::create_new(path))?;
    if let Ok(existing) = fs::metadata(&path) {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    fill(&temporary)?;
    Ok(temporary.persist(path).map(drop).map_err(io::Error::from)?)
}

/// Writes a file whole or not at all.
pub fn write_file(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let fill = |temporary: &NamedTempFile| {
        let mut writer = BufWriter::new(temporary.as_file());
        write(&mut writer)?;
        anyhow::Ok(writer.flush()?)
    };
    replace_file(path, fill).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a `.npz` file with the format's version and the arrays that `add` gives it.
pub fn write_archive(path: &Path, add: impl FnOnce(&mut NpzWriter<&mut BufWriter<&File>>) -> Result<()>) -> Result<()> {
    write_file(path, |file| {
        // An array may pass 4 GiB.
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        let mut archive = NpzWriter::new_with_options(file, options);
        archive.add_array("format_version", &ndarray::arr0(FORMAT_VERSION))?;
        add(&mut archive)?;
        archive.finish()?;
        Ok(())
    })
}
