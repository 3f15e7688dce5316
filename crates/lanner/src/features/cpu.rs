//! What ORB and SURF do alike on the CPU: load a tile, find its sites, choose among them, and describe those.

use lanner_gpu::Result;

use super::Keypoint;
use super::call::{Attempt, Call, Outcome, Stop};
use super::found::{Block, Run};
use super::leaders::Tags;
use super::site::{Place, Site};
use super::tile::{Area, Tile, pixels};
use crate::ElementType;
use crate::array::{Rows, Shape};
use crate::device::cpu::CpuJob;
use crate::parts::parts;

/// Keeps indices within 32 bits.
const MAX_TILE_PIXELS: usize = 1 << 27;
const TASK_PIXELS: usize = 1 << 17;
const TASK_SITES: usize = 64;
/// Describing a site costs about as much as loading this many pixels. If sites are denser and only some are kept, tiles
/// are loaded once to find them and again to describe the chosen.
const PIXELS_PER_SITE: usize = 1000;

/// A detector, for one image.
pub trait Stages: Sync {
    type Loaded<'m>: Sync;

    fn call(&self) -> &Call<'_>;
    /// How far from its site a feature may read the image.
    fn margin(&self) -> usize;
    /// The area of the image that a tile reads, and the bytes of its scratch.
    fn needs(&self, tile: &Tile) -> (Area, usize);
    /// `gray` has the bytes of that area.
    fn load<'m>(&self, job: &mut CpuJob, tile: &Tile, gray: Rows<'m>, memory: &'m mut [u8])
    -> Result<Self::Loaded<'m>>;
    /// The unmasked sites in the tile's core, in their order. It may leave out those that are no hopefuls, given the
    /// tags of each quota so far.
    fn detect(&self, job: &mut CpuJob, loaded: &Self::Loaded<'_>, tags: &mut [Tags]) -> Result<Vec<Site>>;
    /// Fills a row for each site. Unless they are given, it sets their keypoints' angles too.
    fn describer(&self, loaded: &Self::Loaded<'_>) -> impl Fn(&[Site], &mut [Keypoint], &mut [u8]) + Sync;
}

pub fn run(job: &mut CpuJob, stages: &impl Stages) -> Attempt<Outcome> {
    let call = stages.call();
    let is_gray = call.image.is_in_bytes(call.white_level) && call.image.channels() == 1;
    let sizes = |tile: &Tile| {
        let (area, bytes) = stages.needs(tile);
        [bytes, if is_gray { 0 } else { pixels(&area) }]
    };
    let (tiles, sizes) = Tile::fewest(call.selection.size, stages.margin(), 1, |tiles| {
        super::gpu::check_addressable(pixels(&Tile::largest(&tiles).window), MAX_TILE_PIXELS)?;
        let most = tiles.iter().map(sizes).fold([0; 2], |most, own| [most[0].max(own[0]), most[1].max(own[1])]);
        job.check_fits(&most).map(|()| (tiles, most))
    })?;
    let scratch = job.scratch(&sizes, 0, 1)?.0;
    let (mut memory, mut copy) = (scratch[0].values::<u8>(), scratch[1].values::<u8>());
    let (mut tags, indices) = (vec![Tags::of([].into_iter()); call.selection.quotas.len()], call.assign(&tiles));
    let mut listed: Option<Vec<Vec<Site>>> = call
        .given
        .as_ref()
        .map(|given| indices.iter().map(|own| own.iter().map(|&index| given[index]).collect()).collect());
    let (mut rounds, mut found, mut blocks) = (1, Vec::new(), Vec::new());
    for (turn, (index, tile)) in tiles.iter().enumerate().cycle().enumerate() {
        let turns = rounds * tiles.len();
        if turn == turns {
            break;
        }
        let share = |part: f64| 0.99 * (turn as f64 + part) / turns as f64;
        job.begin_step(share(0.0)..share(0.2));
        let image = call.image.rows()?.area(&stages.needs(tile).0);
        let gray = if is_gray { image } else { in_gray_bytes(job, call, image, &mut copy)? };
        let loaded = stages.load(job, tile, gray, &mut memory)?;

        job.begin_step(share(0.2)..share(0.6));
        let sites = match &mut listed {
            Some(listed) => std::mem::take(&mut listed[index]),
            None if tiles.len() == 1 => call.selection.chosen(stages.detect(job, &loaded, &mut tags)?),
            None => {
                let sites = stages.detect(job, &loaded, &mut tags)?;
                if turn == 0 && !tags.is_empty() && sites.len() * PIXELS_PER_SITE > pixels(&tile.core) {
                    rounds = 2;
                }
                if rounds == 2 {
                    found.push(sites);
                    listed = (found.len() == tiles.len()).then(|| chosen_of_each(call, std::mem::take(&mut found)));
                    continue;
                }
                sites
            }
        };

        job.begin_step(share(0.6)..share(1.0));
        let block = describe(job, call, &sites, &indices[index], stages.describer(&loaded))?;
        if tiles.len() == 1 {
            return Ok(Outcome::Whole(block.into_features(call)));
        }
        blocks.push(block);
    }
    Ok(Outcome::Tiles(blocks))
}

/// Leaves each tile the sites that are chosen among all.
fn chosen_of_each(call: &Call, mut tiles: Vec<Vec<Site>>) -> Vec<Vec<Site>> {
    let mut all = tiles.concat();
    all.sort_by_key(|site| site.place);
    let chosen: Vec<_> = call.selection.chosen(all).iter().map(|site| site.place).collect();
    tiles.iter_mut().for_each(|own| own.retain(|site| chosen.binary_search(&site.place).is_ok()));
    tiles
}

/// Given sites have `indices`.
fn describe(
    job: &mut CpuJob,
    call: &Call,
    sites: &[Site],
    indices: &[usize],
    describer: impl Fn(&[Site], &mut [Keypoint], &mut [u8]) + Sync,
) -> Result<Block> {
    let mut block = Block::new(call, sites.len())?;
    let Run { places, keypoints, descriptors } = block.add_run(sites.len());
    for (row, site) in sites.iter().enumerate() {
        (places[row], keypoints[row]) =
            (indices.get(row).map_or(site.place, |&index| Place(index as u64)), site.keypoint);
    }
    let rows = keypoints.chunks_mut(TASK_SITES).zip(descriptors.chunks_mut(TASK_SITES * call.row.bytes()));
    job.map(sites.chunks(TASK_SITES).zip(rows), |(sites, (keypoints, rows))| describer(sites, keypoints, rows))?;
    Ok(block)
}

fn band_rows(image: Rows) -> usize {
    TASK_PIXELS.div_ceil(image.shape.width)
}

fn in_gray_bytes<'m>(job: &mut CpuJob, call: &Call, image: Rows, memory: &'m mut [u8]) -> Attempt<Rows<'m>> {
    let (shape, level) =
        (Shape::plane(image.shape.width, image.shape.height, ElementType::U8), job.instructions().level);
    let bytes = &mut memory[..shape.bytes()];
    let bands = parts(0..shape.height, band_rows(image)).zip(bytes.chunks_mut(band_rows(image) * shape.width));
    let are_fine = job.map(bands, |(ys, band)| image.range(ys).write_gray_bytes(level, call.white_level, band))?;
    if are_fine.contains(&false) { Err(Stop::BadPixel) } else { Ok(Rows::packed(shape, bytes)) }
}

/// For a detector that reads the image as it is.
pub fn check_exposure(job: &mut CpuJob, call: &Call) -> Attempt<()> {
    let (image, level) = (call.image.rows()?, job.instructions().level);
    let rows = if call.image.may_be_overexposed(call.white_level) { image.shape.height } else { 0 };
    let is_fine = |ys| image.range(ys).first_overexposed(level, call.white(), |_, _| ()).is_none();
    if job.map(parts(0..rows, band_rows(image)), is_fine)?.contains(&false) { Err(Stop::BadPixel) } else { Ok(()) }
}
