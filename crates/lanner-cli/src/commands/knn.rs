use std::path::{Path, PathBuf};

use anyhow::Result;
use lanner::{
    ArrayView, Descriptors, Device, KnnOptions, MatchOptions, Metric, RadiusOptions, TrainSet, knn, match_features,
    radius_search,
};
use ndarray::{Array2, ArrayViewD, aview1};
use serde_json::{Value, json};

use crate::flags::{Common, with_progress};
use crate::npy::{self, Table};
use crate::output::{FORMAT_VERSION, check_spares_inputs, print, write_archive};

#[derive(clap::Args)]
pub struct Arguments {
    /// The rows to look for: a .npy file, or a .npz archive from `lanner features`.
    query: PathBuf,
    /// The rows to look among. Several files are searched as one set.
    #[arg(required = true)]
    train: Vec<PathBuf>,
    /// Save the neighbours as a NumPy archive.
    #[arg(short, long, value_name = "FILE.npz", required_unless_present = "json")]
    output: Option<PathBuf>,
    /// Neighbours for each query.
    #[arg(short, long, value_name = "N", default_value_t = KnnOptions::default().k)]
    k: usize,
    /// Find every row within this distance, in place of the k nearest.
    #[arg(long, value_name = "X", conflicts_with = "k", allow_negative_numbers = true)]
    radius: Option<f32>,
    /// Give only the nearest row, and only if its distance is less than this times that of the second.
    #[arg(long, value_name = "X", conflicts_with_all = ["k", "radius"])]
    ratio: Option<f64>,
    /// Give only the nearest row, and only if the query is that row's nearest too.
    #[arg(long, conflicts_with_all = ["k", "radius"])]
    cross_check: bool,
    /// l2, l1, hamming, hamming2 or dot [default: what the query's archive names, or else l2].
    #[arg(long, value_name = "NAME")]
    metric: Option<Metric>,
    /// Queries x train rows; a query cannot have the rows where it is 0.
    #[arg(long, value_name = "FILE.npy")]
    mask: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

enum Rows {
    Bytes(Array2<u8>),
    Floats(Array2<f32>),
}

impl Rows {
    fn view(&self) -> Result<ArrayView<'_>> {
        match self {
            Self::Bytes(rows) => npy::view(rows),
            Self::Floats(rows) => npy::view(rows),
        }
    }
}

/// Booleans are bits for the Hamming metrics. They and integers follow the other files: bytes if all can be, or else
/// floats.
fn read_rows(paths: &[&Path], metric: Metric) -> Result<Vec<Rows>> {
    let tables = paths.iter().map(|path| npy::read(path, "descriptors")).collect::<Result<Vec<_>>>()?;
    let needs_floats = tables.iter().any(|table| match table {
        Table::Integers(rows) => rows.iter().any(|value| !(0.0..=255.0).contains(value)),
        table => matches!(table, Table::Floats(_)),
    });
    let to_rows = |table| match table {
        Table::Flags(flags) if metric.is_binary() => {
            let bit = |row, column| flags.get((row, column)).map_or(0, |&flag| u8::from(flag));
            let byte = |(row, byte): (usize, usize)| {
                (8 * byte..8 * byte + 8).fold(0, |bits, column| bits << 1 | bit(row, column))
            };
            Rows::Bytes(Array2::from_shape_fn((flags.nrows(), flags.ncols().div_ceil(8)), byte))
        }
        Table::Bytes(rows) => Rows::Bytes(rows),
        table if needs_floats => Rows::Floats(table.into_floats()),
        table => Rows::Bytes(table.into_floats().mapv(|value| value as u8)),
    };
    Ok(tables.into_iter().map(to_rows).collect())
}

fn read_mask(path: &Path) -> Result<Array2<u8>> {
    Ok(match npy::read(path, "mask")? {
        Table::Bytes(mask) => mask,
        Table::Flags(mask) => mask.mapv(u8::from),
        Table::Integers(mask) | Table::Floats(mask) => mask.mapv(|value| u8::from(value != 0.0)),
    })
}

struct Found {
    /// Of the arrays of neighbours.
    shape: Vec<usize>,
    offsets: Option<Vec<i64>>,
    images: Option<Vec<i32>>,
    indices: Vec<i32>,
    distances: Vec<f32>,
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    let Arguments { output, common, metric, .. } = arguments;
    let paths: Vec<&Path> = std::iter::once(&arguments.query).chain(&arguments.train).map(PathBuf::as_path).collect();
    check_spares_inputs(output.as_deref(), &[&paths[..], arguments.mask.as_deref().as_slice()].concat())?;
    let metric = match (metric, npy::is_archive(&arguments.query).then(|| npy::read_list(&arguments.query, "metric"))) {
        (Some(metric), _) => *metric,
        (None, Some(Ok(Table::Bytes(name)))) => {
            name.iter().map(|&byte| char::from(byte)).collect::<String>().parse()?
        }
        _ => Metric::L2,
    };
    let read = || anyhow::Ok((read_rows(&paths, metric)?, arguments.mask.as_deref().map(read_mask).transpose()?));
    let (device, (rows, mask)) = common.open_device_while(read)?;
    let views = rows.iter().map(Rows::view).collect::<Result<Vec<_>>>()?;
    let (query, mask) = (views[0], mask.as_ref().map(npy::view).transpose()?);
    let set = (views.len() > 2).then(|| TrainSet::new(&device, views[1..].iter().copied())).transpose()?;
    let train = set.as_ref().map_or(views[1].into(), Descriptors::from);

    let mut found = with_progress(&device, |device| search(device, arguments, metric, query, train, mask))?;
    match &set {
        None => found.images = None,
        Some(set) if found.images.is_none() => {
            let places = found.indices.iter().map(|&index| usize::try_from(index).ok().and_then(|row| set.locate(row)));
            let (images, indices) =
                places.map(|place| place.map_or((-1, -1), |(image, row)| (image as i32, row as i32))).unzip();
            (found.images, found.indices) = (Some(images), indices);
        }
        Some(_) => {}
    }

    if let Some(output) = output {
        save(output, &found)?;
    }
    let (queries, rows, count) =
        (query.height(), train.rows().height(), found.indices.iter().filter(|&&index| index >= 0).count());
    if common.json {
        let mut report = json!({
            "format_version": FORMAT_VERSION, "device": device.name(), "queries": queries, "train_rows": rows, "neighbors": count
        });
        if output.is_none() {
            add_arrays(&mut report, &found);
        }
        print(report)?;
    } else {
        print(format_args!(
            "device      {}\nqueries     {queries}\ntrain rows  {rows}\nneighbours  {count}",
            device.name()
        ))?;
    }
    Ok(count > 0)
}

fn search(
    device: &Device,
    arguments: &Arguments,
    metric: Metric,
    query: ArrayView,
    train: Descriptors,
    mask: Option<ArrayView>,
) -> lanner::Result<Found> {
    let (&Arguments { k, ratio, cross_check, .. }, metric, queries) = (arguments, Some(metric), query.height());
    if let Some(radius) = arguments.radius {
        let lists = radius_search(device, query, train, radius, &RadiusOptions { metric, mask })?;
        let (shape, offsets) =
            (vec![lists.indices.len()], Some(lists.offsets.iter().map(|&offset| offset as i64).collect()));
        return Ok(Found { shape, offsets, images: None, indices: lists.indices, distances: lists.distances });
    }
    if ratio.is_none() && !cross_check {
        let neighbors = knn(device, query, train, &KnnOptions { k, metric, mask })?;
        let (indices, distances) = (neighbors.indices()?, neighbors.distances()?);
        return Ok(Found { shape: vec![queries, k], offsets: None, images: None, indices, distances });
    }
    let farthest = if metric == Some(Metric::Dot) { f32::NEG_INFINITY } else { f32::INFINITY };
    let (mut images, mut indices, mut distances) = (vec![-1; queries], vec![-1; queries], vec![farthest; queries]);
    for pair in match_features(device, query, train, &MatchOptions { ratio, cross_check, metric, mask })?.pairs()? {
        let query = pair.a as usize;
        (images[query], indices[query], distances[query]) = (pair.image as i32, pair.b as i32, pair.distance);
    }
    Ok(Found { shape: vec![queries, 1], offsets: None, images: Some(images), indices, distances })
}

fn add_arrays(report: &mut Value, found: &Found) {
    fn shaped<T: Clone + Into<Value>>(values: &[T], shape: &[usize]) -> Value {
        shape.get(1).map_or_else(|| values.into(), |&columns| values.chunks(columns).collect())
    }
    report["indices"] = shaped(&found.indices, &found.shape);
    report["distances"] = shaped(&found.distances, &found.shape);
    if let Some(images) = &found.images {
        report["images"] = shaped(images, &found.shape);
    }
    if let Some(offsets) = &found.offsets {
        report["offsets"] = offsets[..].into();
    }
}

fn save(path: &Path, found: &Found) -> Result<()> {
    write_archive(path, |archive| {
        archive.add_array("indices", &ArrayViewD::from_shape(&*found.shape, &found.indices)?)?;
        archive.add_array("distances", &ArrayViewD::from_shape(&*found.shape, &found.distances)?)?;
        if let Some(images) = &found.images {
            archive.add_array("images", &ArrayViewD::from_shape(&*found.shape, images)?)?;
        }
        if let Some(offsets) = &found.offsets {
            archive.add_array("offsets", &aview1(offsets))?;
        }
        Ok(())
    })
}
