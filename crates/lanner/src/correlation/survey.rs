//! Finds an image's least and greatest value in the quickest place.

use fearless_simd::{Level, dispatch};
use lanner_gpu::Result;

use crate::array::survey::{Extent, SURVEY_BYTES, extent, survey};
use crate::device::Job;
use crate::parts::parts;
use crate::{Array, ArrayView};

/// A larger image gains more from copies that overlap the work.
const MAX_UPLOAD_BYTES: usize = 32 << 20;
const TASK_BYTES: usize = 1 << 20;

/// Also gives the image if it was uploaded for this.
pub fn survey_image(job: &mut Job, image: ArrayView) -> Result<(Extent, Option<Array>)> {
    let element = image.element_type();
    if let Job::Gpu(job) = job {
        let sizes = [SURVEY_BYTES, image.upload_bytes(job.gpu())];
        if sizes[1] <= MAX_UPLOAD_BYTES.min(job.gpu().budget() / 16) {
            job.begin_step(0.0..0.0);
            job.reserve(&sizes)?;
            let (status, pixels) = (job.allocate(SURVEY_BYTES)?, image.bind(job)?);
            let (extent, _) = survey(job, &pixels, image.shape.bytes() / element.bytes(), element, &status)?;
            return Ok((extent, (sizes[1] > 0).then(|| Array::resident(image.shape, job.gpu(), pixels))));
        }
    }
    let rows = image.rows()?;
    let bands: Vec<_> = parts(0..image.height(), TASK_BYTES.div_ceil(image.shape.row_bytes())).collect();
    let add = |level: Level, band: usize, found: &mut Option<Extent>| {
        let own = dispatch!(level, _ => extent(rows.range(bands[band].clone())));
        *found = Some(found.map_or(own, |found| found.join(own)));
    };
    let mut found = vec![None];
    if let Job::Cpu(job) = job {
        let level = job.instructions().level;
        found.resize(job.threads(), None);
        job.begin_step(0.0..0.0);
        job.for_each(bands.len(), &mut found, |band, found| add(level, band, found))?;
    } else {
        for band in 0..bands.len() {
            job.report(0.0)?;
            add(Level::new(), band, &mut found[0]);
        }
    }
    Ok((found.into_iter().flatten().reduce(Extent::join).expect("the image has a row"), None))
}
