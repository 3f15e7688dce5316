//! Reading tables of numbers from NumPy's files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use lanner::{Array, ArrayView, Element};
use ndarray::{Array2, ArrayD, IxDyn, ShapeBuilder};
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
    open(path, name, |source| source.with_dimensions(2..=2, "rows x columns")?.table())
}

/// Reads a list of numbers, as a table with one column.
pub fn read_list(path: &Path, name: &str) -> Result<Table> {
    open(path, name, |source| source.with_dimensions(1..=1, "a list")?.table())
}

/// Booleans become bytes, and types that images do not have become floats.
pub fn read_image(path: &Path, name: &str) -> Result<Array> {
    fn image<T: Element>(table: &Array2<T>, channels: usize) -> Result<Array> {
        let (values, stride) = (table.as_slice().expect("tables are in C order"), table.ncols());
        Ok(ArrayView::strided(values, stride / channels.max(1), table.nrows(), channels, stride)?.to_array()?)
    }
    open(path, name, |source| {
        let source = source.with_dimensions(2..=3, "rows x columns, or rows x columns x channels")?;
        let channels = source.header.shape.get(2).copied().unwrap_or(1);
        match &*source.code() {
            "u1" => image::<u8>(&source.read()?, channels),
            "b1" => image(&source.read::<bool>()?.mapv(u8::from), channels),
            "u2" => image::<u16>(&source.read()?, channels),
            _ => image(&source.table()?.into_floats(), channels),
        }
    })
}

pub fn is_archive(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| zip::ZipArchive::new(file).is_ok())
}

/// Whether a regular file starts as NumPy's do.
pub fn is_numpy(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && [b"\x93N", b"PK"].contains(&&start)
}

fn open<T>(path: &Path, name: &str, read: impl FnOnce(Source) -> Result<T>) -> Result<T> {
    let attempt = || {
        let file = File::open(path)?;
        let bytes =
            Some(file.metadata()?).filter(|metadata| metadata.is_file()).map_or(u64::MAX, |metadata| metadata.len());
        let mut reader = BufReader::new(file);
        if !reader.fill_buf()?.starts_with(b"PK") {
            return read(Source::new(&mut reader, bytes)?);
        }
        let mut archive = zip::ZipArchive::new(reader)?;
        let mut entry =
            archive.by_name(&format!("{name}.npy")).with_context(|| format!("it has no array named {name}"))?;
        let bytes = entry.size();
        read(Source::new(&mut entry, bytes)?)
    };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}

struct Source<'a> {
    reader: &'a mut dyn Read,
    header: Header,
    file_bytes: u64,
}

impl<'a> Source<'a> {
    fn new(mut reader: &'a mut dyn Read, file_bytes: u64) -> Result<Self> {
        Ok(Self { header: Header::from_reader(&mut reader).context("it is not a NumPy file")?, reader, file_bytes })
    }

    fn with_dimensions(self, dimensions: RangeInclusive<usize>, wanted: &str) -> Result<Self> {
        let shape = &self.header.shape;
        ensure!(dimensions.contains(&shape.len()), "its shape is {shape:?}, but must be {wanted}");
        Ok(self)
    }

    /// The type, without its byte order.
    fn code(&self) -> String {
        self.header.type_descriptor.as_string().map_or("", |name| name.trim_start_matches(['<', '>', '|', '='])).into()
    }

    fn table(mut self) -> Result<Table> {
        let code = self.code();
        if let (py_literal::Value::String(descriptor), "f2") = (&mut self.header.type_descriptor, &*code) {
            *descriptor = descriptor.replace('f', "u");
        }
        Ok(match &*code {
            "u1" => Table::Bytes(self.read()?),
            "b1" => Table::Flags(self.read()?),
            "f2" => Table::Floats(self.read()?.mapv(|bits| f16::from_bits(bits).into())),
            "f4" => Table::Floats(self.read()?),
            "f8" => Table::Floats(self.read()?.mapv(|value: f64| value as f32)),
            "i1" => Table::Integers(self.read::<i8>()?.mapv(f32::from)),
            "i2" => Table::Integers(self.read::<i16>()?.mapv(f32::from)),
            "u2" => Table::Integers(self.read::<u16>()?.mapv(f32::from)),
            "i4" => Table::Integers(self.read()?.mapv(|value: i32| value as f32)),
            "u4" => Table::Integers(self.read()?.mapv(|value: u32| value as f32)),
            "i8" => Table::Integers(self.read()?.mapv(|value: i64| value as f32)),
            "u8" => Table::Integers(self.read()?.mapv(|value: u64| value as f32)),
            _ => bail!("it holds {}, but must hold integers, floats or booleans", self.header.type_descriptor),
        })
    }

    /// All dimensions after the first become the columns.
    fn read<T: ReadableElement + Clone>(self) -> Result<Array2<T>> {
        let Header { type_descriptor, layout, shape } = self.header;
        let (rows, columns) = (shape[0], shape[1..].iter().fold(1usize, |columns, &side| columns.saturating_mul(side)));
        let needed = (rows as u64).saturating_mul(columns as u64).saturating_mul(size_of::<T>() as u64);
        ensure!(needed < self.file_bytes, "it is cut short: {rows} x {columns} values need {needed} bytes");
        let values = T::read_to_end_exact_vec(self.reader, &type_descriptor, rows * columns)?;
        let array = ArrayD::from_shape_vec(IxDyn(&shape).set_f(layout.is_fortran()), values)?;
        let array = if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() };
        Ok(array.into_shape_with_order((rows, columns))?)
    }
}

pub fn view<T: Element>(table: &Array2<T>) -> Result<ArrayView<'_>> {
    Ok(ArrayView::new(table.as_slice().expect("tables are in C order"), table.ncols(), table.nrows())?)
}
