//! Any search, in two stages. A scan writes each query's least cost in each group of 16 train rows, exactly or
//! within a bound. `pick` then measures only the groups that can hold a neighbour.

use std::ops::Range;

use bytemuck::Zeroable;
use lanner_gpu::{ALIGNMENT, Buffer, Job, Result, Work};

use super::product::Product;
use super::registry::{
    Block, DIRECT_GROUPS, GATHERED, GROUP_ROWS, HAS_MISFIT, KNN_DIRECT, KNN_PACK_MASK, KNN_PICK, MaskArgs, OFFERED,
    PANEL_ROWS, PickArgs, STATUS_WORDS, Slack, THREADS, UNFINISHED, WRITTEN, formula_and_operation,
};
use super::side::Part;
use super::tiling::{Batch, Tiling};
use crate::ArrayView;
use crate::knn::Neighbor;
use crate::knn::runs::Runs;
use crate::knn::search::{Attempt, FEW_QUERIES, Stop};

pub const DIRECT_QUERIES: usize = 2 * FEW_QUERIES;
const MAX_CHUNK_ROWS: usize = 1 << 20;
const MAX_BLOCK_QUERIES: usize = 1 << 18;
/// For a block's minima, and for its part of a mask that is on the host.
const MAX_TABLE_BYTES: usize = 384 << 20;
/// Neighbours that a launch may leave for the host.
const MAX_HANDED_OVER: usize = 1 << 21;
/// Some drivers end a shader's loops after 65,535 rounds in all.
const MAX_BUDGET: usize = 2048;

/// For each query, at most `k` rows that cost less than `ceiling`.
pub struct Wanted<'a> {
    pub k: usize,
    pub ceiling: u32,
    /// Where they go. Without this they stay in the buffer that the search returns.
    pub runs: Option<&'a mut Runs>,
}

/// The groups of whole panels, then two words for `pick`.
fn pitch(rows: usize) -> usize {
    (rows.next_multiple_of(PANEL_ROWS) / GROUP_ROWS + 2).next_multiple_of(8)
}

pub fn search(job: &mut Job, batch: &Batch, mut wanted: Wanted) -> Attempt<Buffer> {
    let (search, parts, k) = (batch.search, batch.search.parts(), wanted.k);
    let product = Some(Product::new(job, search))
        .filter(|product| search.query.len() > DIRECT_QUERIES && product.panel_instructions <= 4 * job.longest_cube());
    let kept = if wanted.runs.is_some() { 0 } else { k };
    let is_mask_resident = search.mask.is_some_and(|mask| resident(job, mask).is_some());
    let most_queries = |chunk: usize| {
        let bytes = match search.mask {
            Some(mask) if is_mask_resident => mask.width() / 8,
            Some(_) => 4 * chunk,
            None => 0,
        };
        MAX_BLOCK_QUERIES.min(MAX_TABLE_BYTES / bytes.max(4 * pitch(chunk)))
    };
    let sizes = |_: &Job, block: usize, chunk: usize| {
        let minima = block * pitch(chunk) * 4;
        let handed_over = (block * chunk / 4).clamp(2 * GATHERED, MAX_HANDED_OVER) * size_of::<Neighbor>();
        let found = if kept > 0 { batch.queries.len() * kept * size_of::<Neighbor>() } else { handed_over };
        let mask = usize::from(search.mask.is_some());
        let mask_staging = if is_mask_resident { 0 } else { (mask * block * chunk).next_multiple_of(4) };
        let [a, b, c, d, e] = product.as_ref().map_or([0; 5], |product| product.sizes(block, chunk));
        [found, minima, mask * minima, mask_staging, 4 * STATUS_WORDS, a, b, c, d, e]
    };
    let most_rows = MAX_CHUNK_ROWS.min(job.longest_cube() / 2);
    let (tiling, [found, minima, allowed, mask_staging, status, codes @ ..]) =
        Tiling::plan(job, batch, product.is_none(), most_rows, most_queries, sizes)?;

    let group_instructions = GROUP_ROWS * (parts * 80 + 400);
    let most_budget = (job.longest_cube() / group_instructions).clamp(1, MAX_BUDGET);
    tiling.for_each(job, |job, queries, chunk, is_new_chunk, step| {
        let groups = chunk.range.len().div_ceil(GROUP_ROWS);
        let block = Block {
            queries: queries.range.len() as u32,
            rows: chunk.range.len() as u32,
            parts: parts as u32,
            formula: formula_and_operation(search.measure).0,
            pitch: pitch(chunk.range.len()) as u32,
            has_mask: search.mask.is_some().into(),
        };
        if let Some(mask) = search.mask {
            pack_mask(job, mask, [&queries.range, &chunk.range], &block, [&mask_staging, &allowed])?;
        }
        job.fill(&status, 0)?;
        let slack = match &product {
            Some(product) => product.scan(job, &codes, (queries, chunk, is_new_chunk), &block, [&allowed, &minima])?,
            None => scan_directly(job, [queries, chunk], &block, group_instructions, [&allowed, &minima, &status])?,
        };

        let results =
            found.slice((queries.range.start - batch.queries.start) * kept * size_of::<Neighbor>()..found.bytes());
        let mut args = PickArgs {
            block,
            slack,
            first_query: queries.range.start as u32,
            first_row: chunk.range.start as u32,
            k: k as u32,
            ceiling: wanted.ceiling,
            kept: kept as u32,
            capacity: (found.bytes() / size_of::<Neighbor>()) as u32,
            budget: 0,
            resumes: 0,
        };
        let (count, mut step) = (queries.range.len(), step);
        let first_budget = if k <= search.train.len() { 2 * k + 12 } else { 64 }.min(most_budget).min(groups);
        let (mut budget, mut mean_budget) = (first_budget, first_budget);
        loop {
            args.budget = budget as u32;
            let work = Work::new(count, mean_budget * group_instructions + 40 * groups + 30_000).at_most();
            let buffers = [&queries.rows, &chunk.rows, &codes[2], &allowed, &minima, &status, &results];
            // SAFETY: the results have room for `kept` neighbours of each query or for `capacity` entries, the norms
            // are read only after a product, and the kernel clamps its row indices.
            unsafe { job.launch(&KNN_PICK, buffers, &args, work)? };
            // The first launch nearly always finishes. Each one gets half of the progress that is left.
            let middle = step.start.midpoint(step.end);
            job.begin_step(step.start..middle);
            let words = job.read_vec::<u32>(&status, STATUS_WORDS)?;
            if words[HAS_MISFIT] != 0 {
                return Err(Stop::Misfit);
            }
            if let Some(runs) = &mut wanted.runs {
                let entries = words[if words[OFFERED] <= args.capacity { OFFERED } else { WRITTEN }] as usize;
                runs.append(job.read_vec(&found, entries)?)?;
                if runs.len() / 4 > batch.queries.len().saturating_mul(k) {
                    runs.prune(k, || job.finish())?;
                }
            }
            let unfinished = words[UNFINISHED] as usize;
            if unfinished == 0 {
                return Ok(job.report(step.end)?);
            }
            // A few stragglers share what one launch may do. Many take slices, which must assume the worst of each.
            let share = job.longest_launch() / (unfinished * group_instructions);
            budget = share.max(first_budget).min(most_budget).min(groups);
            mean_budget = if share >= budget { (budget * unfinished).div_ceil(count) } else { budget };
            (args.resumes, step.start) = (1, middle);
            job.fill(&status, 0)?;
        }
    })?;
    Ok(found)
}

fn scan_directly(
    job: &mut Job,
    [queries, chunk]: [&Part; 2],
    block: &Block,
    group_instructions: usize,
    [allowed, minima, status]: [&Buffer; 3],
) -> Result<Slack> {
    let cubes = queries.range.len() * chunk.range.len().div_ceil(DIRECT_GROUPS * GROUP_ROWS);
    let work = Work::new(cubes, DIRECT_GROUPS * group_instructions);
    // SAFETY: the kernel clamps its row indices, and writes only the minima of groups that have rows.
    unsafe { job.launch(&KNN_DIRECT, [&queries.rows, &chunk.rows, allowed, minima, status], block, work)? };
    Ok(Slack::zeroed())
}

/// A mask on the device is read in place, unless the smallest block's rows of it are beyond 32-bit indices.
fn resident<'a>(job: &Job, mask: ArrayView<'a>) -> Option<&'a Buffer> {
    mask.on(job.gpu()).filter(|_| mask.width() * mask.height().min(ALIGNMENT) < 1 << 31)
}

fn pack_mask(
    job: &mut Job,
    mask: ArrayView,
    [queries, rows]: [&Range<usize>; 2],
    block: &Block,
    [staging, allowed]: [&Buffer; 2],
) -> Result<()> {
    let (first, end) = (queries.start * mask.width() + rows.start, (queries.end - 1) * mask.width() + rows.end);
    let (bytes, skipped, stride) = match resident(job, mask) {
        Some(buffer) => {
            (buffer.slice(first - first % ALIGNMENT..end.next_multiple_of(4)), first % ALIGNMENT, mask.width())
        }
        None => {
            let window = mask.rows()?.window(rows.start, queries.start, rows.len(), queries.len());
            window.upload(job, staging, rows.len())?;
            (staging.clone(), 0, rows.len())
        }
    };
    let args = MaskArgs {
        queries: block.queries,
        rows: block.rows,
        skipped: skipped as u32,
        stride: stride as u32,
        pitch: block.pitch,
    };
    let work = Work::new((queries.len() * rows.len().div_ceil(GROUP_ROWS)).div_ceil(THREADS), THREADS * 200);
    // SAFETY: the kernel reads only words that hold the window's bytes, and `allowed` is as large as the minima.
    unsafe { job.launch(&KNN_PACK_MASK, [&bytes, allowed], &args, work) }
}
