//! ORB on a GPU. The device lists each level's hopefuls in order, and describes those that the host has chosen.

pub mod registry;

use lanner_gpu::{Buffer, Job, Result, Work};

use self::registry::*;
use super::levels::Parts;
use super::{DESCRIPTOR_BYTES, OrbScore, Request};
use crate::count::read_list;
use crate::features::pipeline::{Attempt, Method, Site, Stages, Stop};
use crate::features::tile::Tile;
use crate::resize::gpu::{Plane, resize};
use crate::{Features, Keypoint};

/// Where a tile lies in the buffers.
struct Layout {
    parts: Parts,
    records: Vec<Part>,
    words: usize,
    tiles: usize,
    table_words: usize,
}

pub struct Pyramid {
    layout: Layout,
    room: usize,
    /// The table, the pixels, the scores, the histograms, the counts and the corners.
    buffers: [Buffer; 6],
}

impl Layout {
    fn new(request: &Request, tile: &Tile) -> Self {
        let (parts, mut words, mut tiles) = (Parts::new(request, tile), 0, 0);
        let mut table_words = request.levels.len() * size_of::<Part>() / 4 + request.pattern.points.len();
        let record = |(level, part): (_, &Tile)| {
            let ([width, height], [xs, ys]) = (part.size(), part.local_core());
            let (row_words, first_tap) = (width.div_ceil(4) as u32, table_words as u32);
            // Only the host knows which corners a mask leaves.
            let hopefuls = if request.selection.mask.is_some() { usize::MAX } else { request.hopefuls(level) };
            let record = Part {
                plane: Plane { first_cube: 0, first_word: 0, row_words, height: height as u32, first_tap },
                first_word: words as u32,
                first_tile: tiles as u32,
                corner: part.window.clone().map(|range| range.start as u32),
                size: level.size.map(|side| side as u32),
                search: [xs.start, ys.start, xs.end, ys.end].map(|edge| edge as u32),
                hopefuls: hopefuls.try_into().unwrap_or(u32::MAX),
                scale: level.scale,
            };
            words += record.plane.words().next_multiple_of(CHUNK_WORDS);
            tiles += width.div_ceil(4 * TILE_SIDE) * height.div_ceil(TILE_SIDE);
            table_words += record.plane.taps();
            record
        };
        let records = request.levels.iter().zip(&parts.levels).map(record).collect();
        Self { parts, records, words, tiles, table_words }
    }

    fn sizes(&self, room: usize) -> [usize; 6] {
        let (pixels, corners) = (4 * self.words, (1 + room) * size_of::<Corner>());
        [4 * self.table_words, pixels, pixels, 4 * 256 * self.records.len(), 4 * self.words / CHUNK_WORDS, corners]
    }

    /// `origin` is the pixel at which the image's buffer starts.
    fn table(&self, request: &Request, origin: [usize; 2]) -> Vec<u32> {
        let mut table = Vec::with_capacity(self.table_words);
        table.extend_from_slice(bytemuck::cast_slice(&self.records));
        table.extend(
            request.pattern.points.iter().map(|&[x, y]| u32::from(x as u8 ^ 128) | u32::from(y as u8 ^ 128) << 8),
        );
        for (level, part) in request.levels.iter().zip(&self.parts.levels) {
            let origin = level.parent.map_or(origin, |parent| self.records[parent].corner.map(|edge| edge as usize));
            let end = table.len() + part.size()[0].next_multiple_of(4);
            table.extend(level.axes[0].taps(part.window[0].clone(), origin[0]));
            table.resize(end, table[table.len() - 1]);
            table.extend(level.axes[1].taps(part.window[1].clone(), origin[1]));
        }
        table
    }
}

impl Stages<Job<'_>> for Request<'_> {
    type Loaded = Pyramid;

    fn sizes(&self, job: &Job, tile: &Tile, room: usize) -> Vec<usize> {
        let layout = Layout::new(self, tile);
        let others = [
            self.image.area_bytes(job.gpu(), &layout.parts.source),
            room * size_of::<Keypoint>(),
            room * DESCRIPTOR_BYTES,
        ];
        [&layout.sizes(room)[..], &others].concat()
    }

    fn load(&self, job: &mut Job, tile: &Tile, room: usize) -> Result<Pyramid> {
        let layout = Layout::new(self, tile);
        job.reserve(&self.sizes(job, tile, room))?;
        let buffers = job.allocate_each(layout.sizes(room))?;
        let ([table, pixels, ..], (image, area)) = (&buffers, self.image.bind_area(job, &layout.parts.source)?);
        job.upload(table, bytemuck::cast_slice(&layout.table(self, area.clone().map(|range| range.start))))?;
        let pixels_of = |record: &Part| {
            pixels.slice(4 * record.first_word as usize..4 * (record.first_word as usize + record.plane.words()))
        };
        for (index, (level, record)) in self.levels.iter().zip(&layout.records).enumerate() {
            let (source, steps) = match level.parent.map(|parent| &layout.records[parent]) {
                Some(parent) => (pixels_of(parent), [4 * parent.plane.row_words as usize, 1]),
                None => (image.clone(), [area[0].len() * self.image.channels(), self.image.channels()]),
            };
            // SAFETY: each window holds what the next level blends.
            unsafe {
                resize::<Part>(job, [&source, table, &pixels_of(record)], steps, index..index + 1, &record.plane)?
            };
        }
        Ok(Pyramid { layout, room, buffers })
    }

    fn detect(&self, job: &mut Job, Pyramid { layout, room, buffers }: &Pyramid) -> Attempt<Vec<Site>> {
        let ([table, pixels, scores, histograms, counts, corners], chunks) = (buffers, layout.words / CHUNK_WORDS);
        let (levels, threshold) = (self.levels.len() as u32, self.threshold().into());
        let args = FindArgs { levels, threshold, chunks: chunks as u32, capacity: *room as u32, zero: 0 };
        let (finding, listing) =
            (Work::new(layout.tiles, 4096 * 150).at_most(), Work::new(chunks, THREADS * 600 + 8 * chunks));
        job.fill(histograms, 0)?;
        // SAFETY: reads are clamped to each level, corners lie 4 pixels inside it, and the list stops at its capacity.
        unsafe {
            job.launch(&ORB_CORNERS, [table, pixels, scores, histograms], &args, finding)?;
            job.launch(&ORB_COUNT, [table, scores, histograms, counts, corners], &args, listing)?;
            job.launch(&ORB_LIST, [table, scores, histograms, counts, corners], &args, listing)?;
            if self.options.score == OrbScore::Harris {
                let work = Work::new(room.div_ceil(THREADS), THREADS * 1000).at_most();
                job.launch(&ORB_HARRIS, [table, pixels, corners], &args, work)?;
            }
        }
        let site = |Corner { x, y, value }| {
            let pixel = [x, y].map(|word| (word % (1 << PLACE_BITS)) as usize);
            self.site((y >> PLACE_BITS) as usize, pixel, (x >> PLACE_BITS) as u8, value)
        };
        Ok(read_list(job, corners, *room, *room)?.map_err(Stop::Crowded)?.into_iter().map(site).collect())
    }

    fn describe(&self, job: &mut Job, pyramid: &Pyramid, sites: &[Site], are_given: bool) -> Attempt<Features> {
        if sites.len() > pyramid.room {
            return Err(Stop::Crowded(sites.len()));
        }
        let corner = |site: &Site| {
            let ([x, y], Keypoint { angle, response, .. }) = (self.pixel_of(site), site.keypoint);
            Corner {
                x: x as u32,
                y: y as u32 | u32::from(site.level) << PLACE_BITS,
                value: if are_given { angle } else { response },
            }
        };
        let [table, pixels, .., corners] = &pyramid.buffers;
        job.upload(corners, bytemuck::cast_slice(&sites.iter().map(corner).collect::<Vec<_>>()))?;
        let [keypoints, descriptors] =
            job.allocate_each([size_of::<Keypoint>(), DESCRIPTOR_BYTES].map(|bytes| bytes * sites.len()))?;
        let args = DescribeArgs {
            pattern: (size_of_val(&pyramid.layout.records[..]) / 4) as u32,
            points: self.pattern.points.len() as u32,
            wta_k: self.options.wta_k as u32,
            radius: self.pattern.radius as i32,
            patch_size: self.options.patch_size as i32,
            are_given: are_given.into(),
            zero: 0,
        };
        let work = Work::new(sites.len(), 80_000 + 100 * self.pattern.radius.pow(2));
        // SAFETY: each window holds the mirrored patch of any site in its tile's core, and each site has its rows.
        unsafe { job.launch(&ORB_DESCRIBE, [table, pixels, corners, &keypoints, &descriptors], &args, work)? };
        job.finish()?;
        Ok(Features::resident(job.gpu(), [keypoints, descriptors], sites.len(), self.descriptor()))
    }
}
