//! wgpu has one queue per device, so a stream is a call's own argument and staging buffers on that queue.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::mpsc;

use wgpu::BufferUsages as Usage;

use super::{Pipeline, Portable};
use crate::backend::{Drain, Fill, Launch, Stream, downcast, staged_ranges};
use crate::{ALIGNMENT, Buffer, Error, Result};

const STAGING_BYTES: usize = 4 << 20;
/// Launches in one submission; each has an argument block of up to [`ALIGNMENT`] bytes.
const LAUNCHES: usize = 128;

pub struct PortableStream {
    gpu: Portable,
    arguments: wgpu::Buffer,
    readback: wgpu::Buffer,
    /// Launches that go out with the next submission, which saves one when a read follows.
    encoded: Option<wgpu::CommandEncoder>,
}

fn driver_error(error: impl std::fmt::Display) -> Error {
    Error::Driver(format!("wgpu reported: {error}"))
}

fn binding(index: usize, buffer: &wgpu::Buffer, offset: usize, bytes: usize) -> wgpu::BindGroupEntry<'_> {
    // An unused buffer is empty, but a binding must hold one element.
    let size = NonZeroU64::new(bytes.max(1).next_multiple_of(16) as u64);
    let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: offset as u64, size });
    wgpu::BindGroupEntry { binding: index as u32, resource }
}

impl PortableStream {
    pub fn open(gpu: Portable) -> Result<Self> {
        let arguments = gpu.buffer(LAUNCHES * ALIGNMENT, Usage::STORAGE | Usage::COPY_DST)?;
        let readback = gpu.buffer(STAGING_BYTES, Usage::MAP_READ | Usage::COPY_DST)?;
        Ok(Self { gpu, arguments, readback, encoded: None })
    }

    fn take_encoder(&mut self) -> wgpu::CommandEncoder {
        self.encoded.take().unwrap_or_else(|| self.gpu.device.create_command_encoder(&Default::default()))
    }

    fn wait_for(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        let poll = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        self.gpu.device.poll(poll).map_err(driver_error)?;
        self.gpu.check()
    }

    fn drain(&mut self) -> Result<()> {
        let commands = self.take_encoder().finish();
        self.wait_for(self.gpu.queue.submit([commands]))
    }

    /// Copies from each buffer, at its offset, to its range of the staging memory, and shows that to `take`.
    fn read_back(&mut self, pieces: &[(&Buffer, usize, Range<usize>)], take: impl FnOnce(&[u8])) -> Result<()> {
        let mut encoder = self.take_encoder();
        for (source, offset, range) in pieces {
            let (start, bytes) = ((source.offset() + offset) as u64, range.len().next_multiple_of(4) as u64);
            encoder.copy_buffer_to_buffer(downcast(source.handle()), start, &self.readback, range.start as u64, bytes);
        }
        let (sender, mapped) = mpsc::channel();
        encoder.map_buffer_on_submit(&self.readback, wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        self.wait_for(self.gpu.queue.submit([encoder.finish()]))?;
        // Another thread's poll may be the one that runs the callback.
        mapped.recv().map_err(driver_error)?.map_err(driver_error)?;
        take(&self.readback.get_mapped_range(..).map_err(driver_error)?);
        self.readback.unmap();
        Ok(())
    }
}

impl Stream for PortableStream {
    fn upload(&mut self, target: &Buffer, fill: &Fill) -> Result<()> {
        let mut chunk = vec![0; target.bytes().min(STAGING_BYTES).next_multiple_of(4)];
        for offset in (0..target.bytes()).step_by(STAGING_BYTES) {
            // Queue writes precede the next submission, and hold their staging memory until it ends.
            if offset > 0 || self.encoded.is_some() {
                self.drain()?;
            }
            let bytes = STAGING_BYTES.min(target.bytes() - offset);
            fill(offset, &mut chunk[..bytes]);
            let start = (target.offset() + offset) as u64;
            self.gpu.queue.write_buffer(downcast(target.handle()), start, &chunk[..bytes.next_multiple_of(4)]);
        }
        self.gpu.check()
    }

    fn submit(&mut self, launches: &[Launch]) -> Result<()> {
        for launches in launches.chunks(LAUNCHES) {
            if self.encoded.is_some() {
                self.drain()?;
            }
            let mut encoder = self.take_encoder();
            let mut pass = encoder.begin_compute_pass(&Default::default());
            let mut blocks = vec![[0u32; ALIGNMENT / 4]; launches.len()];
            for (index, launch) in launches.iter().enumerate() {
                blocks[index][..launch.words.len()].copy_from_slice(&launch.words);
                let buffers = launch.buffers.iter().enumerate();
                let entries: Vec<_> = buffers
                    .map(|(slot, buffer)| binding(slot, downcast(buffer.handle()), buffer.offset(), buffer.bytes()))
                    .chain([binding(launch.buffers.len(), &self.arguments, index * ALIGNMENT, ALIGNMENT)])
                    .collect();
                let Pipeline { pipeline, layout } = downcast(&launch.program.handle);
                let group = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, &self.gpu.device.create_bind_group(&group), &[]);
                pass.dispatch_workgroups(launch.cubes, 1, 1);
            }
            drop(pass);
            self.gpu.queue.write_buffer(&self.arguments, 0, bytemuck::cast_slice(&blocks));
            self.encoded = Some(encoder);
        }
        self.gpu.check()
    }

    fn flush(&mut self) {
        self.gpu.queue.submit(self.encoded.take().map(wgpu::CommandEncoder::finish));
    }

    fn download(&mut self, source: &Buffer, drain: &Drain) -> Result<()> {
        (0..source.bytes()).step_by(STAGING_BYTES).try_for_each(|offset| {
            let bytes = STAGING_BYTES.min(source.bytes() - offset);
            self.read_back(&[(source, offset, 0..bytes)], |staged| drain(offset, &staged[..bytes]))
        })
    }

    fn finish(&mut self, reads: &mut [(&Buffer, &mut [u8])]) -> Result<()> {
        if reads.is_empty() {
            return self.drain();
        }
        let pieces: Vec<_> = reads.iter().zip(staged_ranges(reads)).map(|(read, range)| (read.0, 0, range)).collect();
        self.read_back(&pieces, |staged| {
            reads.iter_mut().zip(&pieces).for_each(|(read, piece)| read.1.copy_from_slice(&staged[piece.2.clone()]));
        })
    }
}
