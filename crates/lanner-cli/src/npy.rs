//! Reading tables of numbers from NumPy's files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use lanner::ArrayView;
use ndarray::{Array2, ShapeBuilder};
use ndarray_npy::ReadableElement;
use ndarray_npy::npy::header::Header;

/// Rows in C order.
pub enum Table {
    Bytes(Array2<u8>),
    Floats(Array2<f32>),
    Flags(Array2<bool>),
    /// Of any type but `u8`.
    Integers(Array2<f32>),
}

impl Table {
    pub fn into_floats(self) -> Array2<f32> {
        match self {
            Self::Bytes(rows) => rows.mapv(f32::from),
            Self::Flags(rows) => rows.mapv(f32::from),
            Self::Floats(rows) | Self::Integers(rows) => rows,
        }
    }
}

/// Reads a `.npy` file, or the array `name` of a `.npz` archive.
pub fn read(path: &Path, name: &str) -> Result<Table> {
    read_with_dimensions(path, name, 2)
}

/// Reads a list of numbers, as a table with one column.
pub fn read_list(path: &Path, name: &str) -> Result<Table> {
    read_with_dimensions(path, name, 1)
}

pub fn is_archive(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| zip::ZipArchive::new(file).is_ok())
}

fn read_with_dimensions(path: &Path, name: &str, dimensions: usize) -> Result<Table> {
    let attempt = || {
        let file = File::open(path)?;
        let bytes =
            Some(file.metadata()?).filter(|metadata| metadata.is_file()).map_or(u64::MAX, |metadata| metadata.len());
        let mut reader = BufReader::new(file);
        if !reader.fill_buf()?.starts_with(b"PK") {
            return parse(reader, bytes, dimensions);
        }
        let mut archive = zip::ZipArchive::new(reader)?;
        let entry = archive.by_name(&format!("{name}.npy")).with_context(|| format!("it has no array named {name}"))?;
        let bytes = entry.size();
        parse(entry, bytes, dimensions)
    };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}

fn parse(mut reader: impl Read, file_bytes: u64, dimensions: usize) -> Result<Table> {
    let mut header = Header::from_reader(&mut reader).context("it is not a NumPy file")?;
    let wanted = if dimensions == 1 { "a list" } else { "rows x columns" };
    ensure!(header.shape.len() == dimensions, "its shape is {:?}, but must be {wanted}", header.shape);
    let descriptor = header.type_descriptor.as_string().cloned().unwrap_or_default();
    let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
    if code == "f2" {
        header.type_descriptor = py_literal::Value::String(descriptor.replace('f', "u"));
    }
    let source = Source { reader, header, file_bytes };
    Ok(match code {
        "u1" => Table::Bytes(source.read()?),
        "b1" => Table::Flags(source.read()?),
        "f2" => Table::Floats(source.read()?.mapv(|bits| f16::from_bits(bits).into())),
        "f4" => Table::Floats(source.read()?),
        "f8" => Table::Floats(source.read()?.mapv(|value: f64| value as f32)),
        "i1" => Table::Integers(source.read::<i8>()?.mapv(f32::from)),
        "i2" => Table::Integers(source.read::<i16>()?.mapv(f32::from)),
        "u2" => Table::Integers(source.read::<u16>()?.mapv(f32::from)),
        "i4" => Table::Integers(source.read()?.mapv(|value: i32| value as f32)),
        "u4" => Table::Integers(source.read()?.mapv(|value: u32| value as f32)),
        "i8" => Table::Integers(source.read()?.mapv(|value: i64| value as f32)),
        "u8" => Table::Integers(source.read()?.mapv(|value: u64| value as f32)),
        _ => bail!("it holds {}, but must hold integers, floats or booleans", source.header.type_descriptor),
    })
}

struct Source<R> {
    reader: R,
    header: Header,
    file_bytes: u64,
}

impl<R: Read> Source<R> {
    fn read<T: ReadableElement + Clone>(self) -> Result<Array2<T>> {
        let Header { type_descriptor, layout, shape } = self.header;
        let (rows, columns) = (shape[0], shape.get(1).copied().unwrap_or(1));
        let needed = (rows as u64).saturating_mul(columns as u64).saturating_mul(size_of::<T>() as u64);
        ensure!(needed < self.file_bytes, "it is cut short: {rows} x {columns} values need {needed} bytes");
        let values = T::read_to_end_exact_vec(self.reader, &type_descriptor, rows * columns)?;
        let table = Array2::from_shape_vec((rows, columns).set_f(layout.is_fortran()), values)?;
        Ok(if table.is_standard_layout() { table } else { table.as_standard_layout().into_owned() })
    }
}

pub fn view<T: lanner::Element>(table: &Array2<T>) -> Result<ArrayView<'_>> {
    Ok(ArrayView::new(table.as_slice().expect("tables are in C order"), table.ncols(), table.nrows())?)
}
