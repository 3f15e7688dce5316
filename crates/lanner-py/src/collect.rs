//! Photo collections. For Ray, tasks, features and outcomes travel as bytes.

use std::ops::ControlFlow;
use std::path::PathBuf;

use lanner_collect::{Error, Features, Options, Pairing, Settings, Summary, Task};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::calls::{exception, unsigned, watched};
use crate::device::{Device, Size, device_options};

pyo3::import_exception!(lanner._errors, DatabaseError);

fn raised(error: Error) -> PyErr {
    match error {
        Error::Lanner(error) => exception(error),
        other => DatabaseError::new_err(other.to_string()),
    }
}

/// The arguments of `lanner.collect` that say what to do.
#[derive(FromPyObject)]
pub struct Job {
    folder: PathBuf,
    database: PathBuf,
    window: Option<i128>,
    pairs: Option<PathBuf>,
    max_features: i128,
    max_size: i128,
    ratio: f64,
    threshold: f64,
    single_camera: bool,
}

impl Job {
    fn options(&self) -> PyResult<Options> {
        let Self { ratio, threshold, single_camera, .. } = *self;
        let (max_features, max_size) =
            (unsigned("max_features", self.max_features)?, unsigned("max_size", self.max_size)?);
        let window = self.window.map(|window| unsigned("window", window)).transpose()?;
        let pairing = self.pairs.clone().map(Pairing::List).or(window.map(Pairing::Window)).unwrap_or_default();
        Ok(Options { pairing, settings: Settings { max_features, max_size, ratio, threshold, single_camera } })
    }
}

type Counts = (usize, usize, usize, usize, usize, Vec<(String, String)>);

fn counts(Summary { photos, new_photos, pairs, new_pairs, verified_pairs, skipped }: Summary) -> Counts {
    (
        photos,
        new_photos,
        pairs,
        new_pairs,
        verified_pairs,
        skipped.into_iter().map(|file| (file.name, file.reason)).collect(),
    )
}

/// `named` are opened for this call, beside those that are `open`.
#[pyfunction]
pub fn collect(
    py: Python,
    job: Job,
    open: Vec<PyRef<Device>>,
    named: Vec<String>,
    memory_limit: Option<Size>,
    threads: Option<i128>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Counts> {
    let (options, limits) = (job.options()?, device_options(memory_limit, threads)?);
    let mut devices: Vec<_> = open.iter().map(|device| device.0.clone()).collect();
    watched(py, progress, |watch| {
        for name in &named {
            devices.extend(lanner_collect::open_devices(name, &limits).map_err(raised)?);
        }
        let monitor = |progress: lanner_collect::Progress| watch(progress.fraction());
        lanner_collect::collect(&devices, &job.folder, &job.database, &options, monitor).map(counts).map_err(raised)
    })
}

fn encoded(value: &impl serde::Serialize) -> PyResult<Vec<u8>> {
    postcard::to_vec(value).map_err(|error| PyValueError::new_err(error.to_string()))
}

fn decoded<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    postcard::from_bytes(bytes).map_err(|error| PyValueError::new_err(error.to_string()))
}

#[pyclass(frozen, module = "lanner._lanner")]
pub struct Collection(Mutex<Option<lanner_collect::Collection>>);

impl Collection {
    fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut lanner_collect::Collection) -> lanner_collect::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| {
            work(self.0.lock().as_mut().ok_or_else(|| PyValueError::new_err("the collection is closed"))?)
                .map_err(raised)
        })
    }
}

#[pymethods]
impl Collection {
    #[new]
    fn new(py: Python, job: Job, side: usize) -> PyResult<Self> {
        let options = job.options()?;
        let collection = py.detach(|| lanner_collect::Collection::open(&job.folder, &job.database, &options, side));
        Ok(Self(Mutex::new(Some(collection.map_err(raised)?))))
    }

    /// A task, and the photos whose features it needs.
    fn next_task(&self, py: Python) -> PyResult<Option<(Vec<u8>, Vec<u32>)>> {
        let task = self.with(py, |collection| Ok(collection.next_task()?.map(Task::loaded)))?;
        task.map(|task| Ok((encoded(&task)?, task.needs().to_vec()))).transpose()
    }

    fn features(&self, py: Python, photo: u32) -> PyResult<Vec<u8>> {
        encoded(&self.with(py, |collection| collection.features(photo))?)
    }

    fn worth_keeping(&self, py: Python) -> PyResult<usize> {
        self.with(py, |collection| Ok(collection.worth_keeping()))
    }

    fn store(&self, py: Python, outcome: &[u8]) -> PyResult<()> {
        let outcome = decoded(outcome)?;
        self.with(py, |collection| collection.store(outcome))
    }

    fn fraction(&self, py: Python) -> PyResult<f64> {
        self.with(py, |collection| Ok(collection.progress().fraction()))
    }

    /// Gives the counts, unless it was closed before.
    fn close(&self, py: Python) -> PyResult<Option<Counts>> {
        py.detach(|| self.0.lock().take().map(|collection| collection.finish().map(counts).map_err(raised)).transpose())
    }
}

#[pyfunction]
pub fn run_task(device: &Bound<Device>, task: &[u8], features: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    let (py, device) = (device.py(), &device.get().0);
    py.detach(|| {
        let features = features.iter().map(|bytes| decoded(bytes)).collect::<PyResult<Vec<Features>>>()?;
        encoded(&decoded::<Task>(task)?.run(device, &features, || ControlFlow::Continue(())).map_err(raised)?)
    })
}
