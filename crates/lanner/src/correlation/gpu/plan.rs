//! Chooses between direct sums and the FFT, and the FFT's tiles, by estimates of instructions.
//!
//! A pattern that is larger than a kernel or a tile can take is cut into blocks, whose sums are added.

use lanner_gpu::Target;

use super::registry::{BYTE_BLOCK, BYTE_LEAD, BYTE_TILE, FLOAT_BLOCK, FLOAT_TILE, POINTS, SHORTEST};
use crate::correlation::Algorithm;
use crate::correlation::request::Request;

/// What a launch costs beyond its threads' work.
const LAUNCH_INSTRUCTIONS: f64 = 6e7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Bytes,
    Floats,
    Fft(Fft),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fft {
    pub size: [usize; 2],
    /// Tiles that share their points.
    pub group: [usize; 2],
    pub is_precise: bool,
}

impl Fft {
    pub fn points(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// For one point of a transform along an axis, with its share of the loads and stores.
    pub fn instructions(&self, axis: usize) -> usize {
        let stages = (self.size[axis].ilog2() as usize).div_ceil(3);
        // Long columns are read in pieces of a sector or less.
        let moves = 100 + if axis == 1 { 60 * self.size[1] / POINTS } else { 0 };
        moves + stages * if self.is_precise { 150 } else { 45 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub engine: Engine,
    /// The size of a block of the pattern, and their number along each axis.
    pub block: [usize; 2],
    pub blocks: [usize; 2],
}

/// The blocks and tiles along one axis with which a transform of this length is done least often.
fn blocks_for(pattern: usize, results: usize, length: usize) -> (usize, usize) {
    let fewest = pattern.div_ceil(length);
    let counts = [0, 1, fewest / 2, fewest, fewest + 1].map(|more| (fewest + more).min(pattern));
    let with_tiles = counts.map(|blocks| (blocks, results.div_ceil(length - pattern.div_ceil(blocks) + 1)));
    with_tiles.into_iter().min_by_key(|&(blocks, tiles)| (blocks * tiles, blocks)).expect("there are counts")
}

impl Plan {
    fn new(engine: Engine, request: &Request, blocks: [usize; 2]) -> Self {
        let pattern = request.pattern.size();
        let block = [0, 1].map(|axis| pattern[axis].div_ceil(blocks[axis]));
        Self { engine, block, blocks: [0, 1].map(|axis| pattern[axis].div_ceil(block[axis])) }
    }

    /// All that the request allows, the quickest first.
    pub fn candidates(request: &Request, target: Target) -> Vec<Self> {
        let (pattern, mut plans) = (request.pattern.size(), Vec::new());
        // Lengths far below the pattern's, or far above, only cost time here.
        let all = |axis: usize| {
            let useful = (pattern[axis] / 2).min(POINTS / 8)..=256.max(32 * pattern[axis]);
            (SHORTEST.ilog2()..=POINTS.ilog2())
                .map(|bits| 1 << bits)
                .filter(|length| useful.contains(length))
                .collect::<Vec<usize>>()
        };
        let lengths = match request.algorithm() {
            Algorithm::Direct => Default::default(),
            Algorithm::Tiles(size) => {
                let [width, height] = size.map(|side| side.next_power_of_two().clamp(SHORTEST, POINTS));
                [vec![width.max(POINTS / height)], vec![height]]
            }
            Algorithm::Auto | Algorithm::Fft => [all(0), all(1)],
        };
        if matches!(request.algorithm(), Algorithm::Auto | Algorithm::Direct) {
            let (engine, most) =
                if request.can_be_exact() { (Engine::Bytes, BYTE_BLOCK) } else { (Engine::Floats, [FLOAT_BLOCK; 2]) };
            plans.push(Self::new(engine, request, [0, 1].map(|axis| pattern[axis].div_ceil(most[axis]))));
        }
        let groups: &[[usize; 2]] = if request.is_precise { &[[2, 1], [1, 2]] } else { &[[2, 2], [4, 1], [1, 4]] };
        let [across, down] = [0, 1].map(|axis| {
            lengths[axis]
                .iter()
                .map(|&length| (length, blocks_for(pattern[axis], request.size[axis], length)))
                .collect::<Vec<_>>()
        });
        for (&(width, (columns, across)), &(height, (rows, down))) in
            across.iter().flat_map(|x| down.iter().map(move |y| (x, y)))
        {
            if width * height >= POINTS {
                let group = groups.iter().min_by_key(|group| across.div_ceil(group[0]) * down.div_ceil(group[1]));
                let fft = Fft {
                    size: [width, height],
                    group: *group.expect("there are groups"),
                    is_precise: request.is_precise,
                };
                plans.push(Self::new(Engine::Fft(fft), request, [columns, rows]));
            }
        }
        plans.sort_by_cached_key(|plan| plan.instructions(request, target) as u64);
        plans
    }

    /// From one tile of the FFT to the next.
    pub fn step(&self, fft: &Fft) -> [usize; 2] {
        [0, 1].map(|axis| fft.size[axis] - self.block[axis] + 1)
    }

    /// The results that are made together. Parts are whole granules, so a result does not depend on the parts.
    pub fn granule(&self) -> [usize; 2] {
        match &self.engine {
            Engine::Bytes => BYTE_TILE,
            Engine::Floats => [FLOAT_TILE; 2],
            Engine::Fft(fft) => [0, 1].map(|axis| self.step(fft)[axis] * fft.group[axis]),
        }
    }

    pub fn granules(&self, size: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| size[axis].div_ceil(self.granule()[axis]))
    }

    /// Words in a row of a block of bytes: 32 for each step of the tensor cores, and 16 more.
    pub fn byte_pitch(&self) -> usize {
        (self.block[0] + BYTE_LEAD).next_multiple_of(32) + 16
    }

    /// For one granule and block.
    pub fn granule_instructions(&self, target: Target) -> usize {
        let ([width, height], results) = (self.block, self.granule()[0] * self.granule()[1]);
        match &self.engine {
            Engine::Bytes if target.has_tensor_cores() => results * (100 + height * (self.byte_pitch() / 32) * 2),
            Engine::Bytes if target == Target::Sm50 => results * (100 + height * (width + 3) * 3),
            Engine::Bytes => results * (100 + height * (width + 3).div_ceil(4) * 2),
            Engine::Floats => results * (100 + width * height.next_multiple_of(4) * 3 / 2),
            Engine::Fft(fft) => {
                fft.size[0]
                    * ((fft.size[1] + self.step(fft)[1]) * fft.instructions(0) + fft.size[1] * 2 * fft.instructions(1))
            }
        }
    }

    fn instructions(&self, request: &Request, target: Target) -> f64 {
        let granules = self.granules(request.size).map(|count| count as f64);
        // The pattern's own transform is under half of a granule's work, and takes two more launches.
        let (own, launches) = if matches!(self.engine, Engine::Fft(_)) { (0.4, 5.0) } else { (0.0, 1.0) };
        let each = (granules[0] * granules[1] + own) * self.granule_instructions(target) as f64
            + launches * LAUNCH_INSTRUCTIONS;
        each * (self.blocks[0] * self.blocks[1]) as f64
    }

    /// Of the weights for one block, channel and sum.
    pub fn weight_bytes(&self) -> usize {
        match &self.engine {
            Engine::Bytes => 4 * self.byte_pitch() * self.block[1],
            Engine::Floats => 4 * self.block[0] * self.block[1].next_multiple_of(4),
            Engine::Fft(fft) => fft.points() * if fft.is_precise { 16 } else { 8 },
        }
    }

    /// The first pixel of each block.
    pub fn corners(&self) -> impl Iterator<Item = [usize; 2]> + use<> {
        let Self { block, blocks, .. } = *self;
        (0..blocks[0] * blocks[1]).map(move |index| [index % blocks[0] * block[0], index / blocks[0] * block[1]])
    }
}
