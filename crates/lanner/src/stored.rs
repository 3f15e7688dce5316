//! Values that stay where they were made until someone needs them elsewhere.

use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use lanner_gpu::{Buffer, CudaMemory, Gpu, Job, Reporter, Result};

/// An immutable list on the host, on a GPU, or on both once the host has read it.
pub struct Stored<T> {
    len: usize,
    /// Bytes at the end that are not downloaded. In another library's memory they may not exist.
    padding: usize,
    host: OnceLock<Vec<T>>,
    resident: Option<(Arc<Gpu>, Buffer)>,
}

impl<T> From<Vec<T>> for Stored<T> {
    fn from(values: Vec<T>) -> Self {
        Self { len: values.len(), padding: 0, host: values.into(), resident: None }
    }
}

impl<T: Pod> Stored<T> {
    /// The first `len` values of a buffer that a finished job has written.
    pub fn resident(gpu: &Arc<Gpu>, buffer: Buffer, len: usize) -> Self {
        Self { len, padding: 0, host: OnceLock::new(), resident: Some((gpu.clone(), buffer)) }
    }

    pub fn with_padding(self, padding: usize) -> Self {
        Self { padding, ..self }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The values on the host, downloaded on first use.
    pub fn host(&self) -> Result<&[T]> {
        match (self.host.get(), &self.resident) {
            (None, Some((gpu, buffer))) => {
                let mut values = lanner_gpu::zeroed_vec::<T>(self.len)?;
                let bytes = &mut bytemuck::cast_slice_mut(&mut values)[..self.len * size_of::<T>() - self.padding];
                gpu.job(Reporter::new("download", None))?.read(&mut [(buffer, bytes)])?;
                Ok(self.host.get_or_init(|| values))
            }
            (values, _) => Ok(values.map_or(&[], Vec::as_slice)),
        }
    }

    pub fn into_host(self) -> Result<Vec<T>> {
        self.host()?;
        Ok(self.host.into_inner().unwrap_or_default())
    }

    /// The values of a list that was made on the host.
    pub fn host_mut(&mut self) -> &mut [T] {
        self.host.get_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    /// The buffer, if the values are on this GPU.
    pub fn on(&self, gpu: &Gpu) -> Option<&Buffer> {
        self.resident.as_ref().map(|(_, buffer)| buffer).filter(|buffer| gpu.owns(buffer))
    }

    pub fn cuda_memory(&self) -> Option<CudaMemory> {
        self.resident.as_ref().and_then(|(gpu, buffer)| gpu.lend(buffer))
    }

    /// What [`bind`](Self::bind) takes from a job's reservation.
    pub fn upload_bytes(&self, gpu: &Gpu) -> usize {
        if self.on(gpu).is_some() { 0 } else { self.len * size_of::<T>() }
    }

    /// The values on the job's GPU, uploaded if they are elsewhere.
    pub fn bind(&self, job: &mut Job) -> Result<Buffer> {
        if let Some(buffer) = self.on(job.gpu()) {
            return Ok(buffer.clone());
        }
        let buffer = job.allocate(self.upload_bytes(job.gpu()))?;
        job.upload(&buffer, bytemuck::cast_slice(self.host()?))?;
        Ok(buffer)
    }
}
