//! What a tile reads of an image or a mask.

use lanner_gpu::{Buffer, Job, Result, Work};

use super::registry::{FEATURES_GRAY, Pixels, THREADS, Window};
use crate::ArrayView;
use crate::array::white::MAX_OVEREXPOSURE;
use crate::features::call::Call;
use crate::features::tile::{Area, pixels};

#[derive(Clone)]
pub struct Input {
    pub buffer: Buffer,
    pub window: Window,
}

impl Input {
    /// An area of an image that is on the GPU, or that [`upload`](Self::upload) puts into `room`.
    pub fn new(job: &Job, image: Option<ArrayView>, area @ [xs, ys]: &Area, room: &Buffer) -> Self {
        let Some(image) = image else { return Self { buffer: room.unused(), window: bytemuck::Zeroable::zeroed() } };
        let mut input = Self::packed(room, area);
        if let Some(buffer) = image.on(job.gpu()).filter(|_| image.is_readable_on(job.gpu())) {
            (input.window.first, input.window.pitch) =
                ((ys.start * image.width() + xs.start) as u32, image.width() as u32);
            input.buffer = buffer.clone();
        }
        input
    }

    fn packed(buffer: &Buffer, [xs, ys]: &Area) -> Self {
        let [left, top, width, height] = [xs.start, ys.start, xs.len(), ys.len()].map(|value| value as u32);
        Self { buffer: buffer.clone(), window: Window { left, top, width, height, first: 0, pitch: width } }
    }

    pub fn upload(job: &mut Job, image: Option<ArrayView>, area: &Area, room: &Buffer) -> Result<()> {
        let Some(image) = image.filter(|image| !image.is_readable_on(job.gpu())) else { return Ok(()) };
        let rows = image.rows()?.area(area);
        rows.upload(job, room, rows.shape.row_bytes())
    }

    /// How kernels read it, if it is of the call's image.
    pub fn pixels(&self, call: &Call) -> Pixels {
        Pixels {
            window: self.window,
            element_bytes: call.image.element_type().bytes() as u32,
            channels: call.image.channels() as u32,
            gain: 255.0 / call.white(),
            limit: MAX_OVEREXPOSURE * call.white(),
            zero: 0,
        }
    }

    /// Records making packed gray bytes of it in `room`, which has [`gray_bytes`].
    pub fn to_gray_bytes(&self, job: &mut Job, call: &Call, room: &Buffer, status: &Buffer) -> Result<Self> {
        let words = (self.window.width as usize * self.window.height as usize).div_ceil(4);
        assert!(4 * words <= room.bytes());
        let work = Work::new(words.div_ceil(THREADS as usize), THREADS as usize * 250);
        // SAFETY: the kernel clamps its reads to the window, and the room holds a byte for each pixel of that.
        unsafe { job.launch(&FEATURES_GRAY, [&self.buffer, room, status], &self.pixels(call), work)? };
        Ok(Self { buffer: room.clone(), window: Window { first: 0, pitch: self.window.width, ..self.window } })
    }
}

pub fn gray_bytes(area: &Area) -> usize {
    pixels(area).next_multiple_of(4)
}
