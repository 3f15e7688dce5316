//! A batch of pairs on a GPU. Its sets lie one after the other, each in whole tiles, both plain and packed for the
//! search of [`top_two`](crate::knn::gpu::top_two).

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::Zeroable;
use lanner_gpu::{Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernels;
use super::{ROW_BYTES, Request};
use crate::count::Count;
use crate::knn::gpu::registry::{
    BYTE_L2, KNN_PACK, Operation, PANEL_PARTS, PART_BYTES, PassArgs, SEARCH_QUERIES, TILE_ROWS, TILE_VECTORS,
};
use crate::knn::gpu::top_two::{MAX_SPLIT_TILES, MAX_SPLITS, PARTIAL_BYTES};
use crate::matching::rule::Rule;

pub const THREADS: u32 = SEARCH_QUERIES as u32;
/// Larger batches would save nothing measurable. These limits also keep every index within 32 bits.
const MOST_PAIRS: usize = 1024;
const MOST_BYTES: usize = 256 << 20;
const PACKED_TILE_BYTES: usize = TILE_VECTORS * PART_BYTES;

lanner_gpu::arguments! {
    pub struct PairArgs {
        /// Its counts are not used.
        pub pass: PassArgs,
        pub rule: Rule,
        pub ceiling: u32,
        /// The most queries of a pair, in whole cubes.
        pub pitch: u32,
        /// Whether the queries are the claimed rows of the second set, and not all rows of the first.
        pub is_backward: u32,
    }
}

lanner_gpu::kernels! {
    static PAIRS_SEARCH = kernels::search(rows, row_words, packed, pairs, spans, claims, partial; PairArgs; target),
        threads if target.has_tensor_cores() { 128 } else { 256 }, for target in [Sm61, Sm80, Sm90a];
    static PAIRS_PICK = kernels::pick(rows, packed, pairs, spans, claims, partial, partners; PairArgs; target),
        threads THREADS, for target in [Sm61];
    static PAIRS_GATHER = kernels::gather(pairs, spans, claims, partners, new_spans, new_claims; PairArgs), threads THREADS;
}

struct Batch<'a> {
    request: &'a Request<'a>,
    pairs: &'a [[usize; 2]],
    /// The tiles of each set that the pairs name.
    tiles: BTreeMap<usize, Range<usize>>,
    all_tiles: usize,
    most_tiles: usize,
    splits: usize,
    pitch: usize,
}

/// The matches of as many pairs as fit, which may be none. `step` gives the part of the call that so many are.
pub fn match_first_pairs(
    job: &mut Job,
    request: &Request,
    pairs: &[[usize; 2]],
    step: impl Fn(usize) -> Range<f64>,
) -> Result<Vec<Vec<[u32; 2]>>> {
    job.retry_smaller(|job| {
        let counts =
            std::iter::successors(Some(pairs.len().min(MOST_PAIRS)), |&count| (count > 1).then(|| count.div_ceil(2)));
        let Some(batch) = counts.map(|count| Batch::new(job, request, &pairs[..count])).find(|batch| batch.fits(job))
        else {
            return Ok(Vec::new());
        };
        job.begin_step(step(batch.pairs.len()));
        batch.run(job)
    })
}

fn tile_instructions(job: &Job) -> usize {
    SEARCH_QUERIES * TILE_ROWS * Operation::ByteProduct.instructions(PANEL_PARTS, job.gpu().adapter().target)
}

impl<'a> Batch<'a> {
    fn new(job: &Job, request: &'a Request, pairs: &'a [[usize; 2]]) -> Self {
        let (mut tiles, mut all_tiles, mut most_tiles) = (BTreeMap::new(), 0, 1);
        for &set in pairs.as_flattened() {
            tiles.entry(set).or_insert_with(|| {
                let own = request.sets[set].height().div_ceil(TILE_ROWS);
                (all_tiles, most_tiles) = (all_tiles + own, most_tiles.max(own));
                all_tiles - own..all_tiles
            });
        }
        let splits = most_tiles.div_ceil((job.longest_cube() / tile_instructions(job)).clamp(1, MAX_SPLIT_TILES));
        let queries = pairs.iter().map(|pair| request.sets[pair[0]].height()).fold(1, usize::max);
        Self {
            request,
            pairs,
            tiles,
            all_tiles: all_tiles.max(1),
            most_tiles,
            splits,
            pitch: queries.next_multiple_of(SEARCH_QUERIES),
        }
    }

    /// Rows, packed rows, pairs, keys and partners, then the spans and claims of each direction.
    fn sizes(&self) -> [usize; 9] {
        let (pairs, queries) = (self.pairs.len(), self.pairs.len() * self.pitch);
        let (rows, packed) = (self.all_tiles * TILE_ROWS * ROW_BYTES, self.all_tiles * PACKED_TILE_BYTES);
        let (spans, claims) = ((1 + pairs) * 8, queries * 8);
        [rows, packed, pairs * 16, queries * self.splits * PARTIAL_BYTES, queries * 4, spans, claims, spans, claims]
    }

    fn fits(&self, job: &Job) -> bool {
        let sizes = self.sizes();
        self.splits <= MAX_SPLITS && sizes.iter().sum::<usize>() <= MOST_BYTES && job.check_fits(&sizes).is_ok()
    }

    fn run(&self, job: &mut Job) -> Result<Vec<Vec<[u32; 2]>>> {
        let (&Request { sets, rule, ceiling }, count) = (self.request, self.pairs.len());
        job.reserve(&self.sizes())?;
        let [rows, packed, pairs, partial, partners, spans, claims, last_spans, matches] =
            job.allocate_each(self.sizes())?;
        let entries =
            self.pairs.as_flattened().iter().map(|set| [self.tiles[set].start as u32, sets[*set].height() as u32]);
        job.upload(&pairs, bytemuck::cast_slice(&entries.collect::<Vec<_>>()))?;

        let pass = PassArgs {
            parts: PANEL_PARTS as u32,
            formula: BYTE_L2,
            weight: 512,
            splits: self.splits as u32,
            ..PassArgs::zeroed()
        };
        let unused = pairs.unused();
        for (&set, tiles) in self.tiles.iter().filter(|(_, tiles)| !tiles.is_empty()) {
            let (first, length) = (tiles.start * TILE_ROWS, sets[set].height());
            let plain = rows.slice(first * ROW_BYTES..(first + length) * ROW_BYTES);
            sets[set].rows()?.upload(job, &plain, ROW_BYTES)?;
            let (none, train_rows) = (Count::of(0..0, None), Count::of(0..length, None));
            let target = packed.slice(tiles.start * PACKED_TILE_BYTES..tiles.end * PACKED_TILE_BYTES);
            let work = Work::new(tiles.len(), TILE_ROWS * 1000);
            // SAFETY: the kernel reads the set's rows, and writes its tiles.
            unsafe {
                job.launch(
                    &KNN_PACK,
                    [&plain, &unused, &unused, &target],
                    &PassArgs { queries: none, train_rows, ..pass },
                    work,
                )?
            };
        }

        let query_cubes = count * self.pitch / SEARCH_QUERIES;
        let directions = [[&unused, &unused, &spans, &claims], [&spans, &claims, &last_spans, &matches]];
        for (is_backward, [spans, claims, new_spans, new_claims]) in (0..).zip(directions) {
            let args = PairArgs { pass, rule, ceiling, pitch: self.pitch as u32, is_backward };
            let search =
                Work::new(query_cubes * self.splits, self.most_tiles.div_ceil(self.splits) * tile_instructions(job));
            let pick = Work::new(query_cubes, SEARCH_QUERIES * (3000 + 100 * self.splits));
            job.fill(new_spans, 0)?;
            // SAFETY: a pair has at most `pitch` queries or claims, and each names a row of its set.
            unsafe {
                job.launch(
                    &PAIRS_SEARCH,
                    [&rows, &rows, &packed, &pairs, spans, claims, &partial],
                    &args,
                    search.at_most(),
                )?;
                job.launch(
                    &PAIRS_PICK,
                    [&rows, &packed, &pairs, spans, claims, &partial, &partners],
                    &args,
                    pick.at_most(),
                )?;
                job.launch(
                    &PAIRS_GATHER,
                    [&pairs, spans, claims, &partners, new_spans, new_claims],
                    &args,
                    Work::new(count, self.pitch * 200),
                )?;
            }
        }
        let spans: Vec<[u32; 2]> = job.read_vec(&last_spans, 1 + count)?;
        let all: Vec<[u32; 2]> = job.read_vec(&matches, spans[0][0] as usize)?;
        Ok(spans[1..].iter().map(|&[first, length]| all[first as usize..][..length as usize].to_vec()).collect())
    }
}
