//! The tiles of a pass, and the buffers that they share.

use lanner_gpu::{ALIGNMENT, Buffer, Job, Result, footprint};

use super::input::Input;
use super::list::{Choice, List};
use super::{Needs, Output, Stages, TileWork, check_addressable};
use crate::ArrayView;
use crate::features::tile::{Tile, pixels};

/// Kernels number the bytes of their input with 32 bits.
const MAX_INPUT_BYTES: usize = 1 << 31;

pub struct Plan<'s, S: Stages> {
    pub stages: &'s S,
    pub tiles: Vec<Tile>,
    layouts: Vec<(S::Layout, Needs)>,
    /// Whether one tile gives the result of the call.
    pub is_whole: bool,
    /// Of the largest core.
    pub pixels: usize,
    capacity: usize,
    /// Of an output.
    pub rows: usize,
    choice: Choice,
    /// The source and the mask.
    images: [Option<ArrayView<'s>>; 2],
    /// Bytes of the list's buffers and then the detector's, and of a [`Lane`].
    shared: Vec<usize>,
    lane: [usize; 4],
    /// The size of the block that an earlier pass has had.
    earlier_block: Option<usize>,
}

/// Where buffers come from. Those of tiles are one block, so that the next pass gets the same from the pool.
pub enum Memory {
    Reservation,
    Block { block: Buffer, used: usize },
}

impl Memory {
    fn take(&mut self, job: &mut Job, bytes: usize) -> Result<Buffer> {
        let Self::Block { block, used } = self else { return job.allocate(bytes) };
        *used += padded(bytes);
        Ok(block.slice(*used - padded(bytes)..block.bytes()).slice(0..bytes))
    }

    pub fn take_each<const N: usize>(&mut self, job: &mut Job, sizes: [usize; N]) -> Result<[Buffer; N]> {
        let buffers = sizes.iter().map(|&bytes| self.take(job, bytes)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| buffers[index].clone()))
    }
}

fn padded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(ALIGNMENT)
}

/// The buffers that copies use. While one tile runs in a lane, its neighbours are copied from and to the other.
pub struct Lane {
    inputs: [Buffer; 2],
    counters: Buffer,
    handed: Buffer,
}

impl<'s, S: Stages> Plan<'s, S> {
    /// The fewest tiles that fit, if possible in a block of the size that an earlier pass has had.
    pub fn new(job: &Job, stages: &'s S, density: f64, block: Option<usize>) -> Result<Self> {
        let (margin, alignment) = stages.margin_and_alignment();
        let plan = Tile::fewest(stages.size(), margin, alignment, |tiles| {
            let whole = (tiles.len() == 1 && stages.later_source().is_none())
                .then(|| Self::of(job, stages, tiles.clone(), true, density, None));
            // Tiles can take given sites in batches.
            match whole {
                Some(whole) if whole.is_ok() || stages.call().given.is_none() => whole,
                _ => Self::of(job, stages, tiles, false, density, block),
            }
        });
        plan.or_else(|error| block.map_or(Err(error), |_| Self::new(job, stages, density, None)))
    }

    fn of(
        job: &Job,
        stages: &'s S,
        tiles: Vec<Tile>,
        is_whole: bool,
        density: f64,
        earlier_block: Option<usize>,
    ) -> Result<Self> {
        let (call, groups, largest) = (stages.call(), stages.groups(), Tile::largest(&tiles).clone());
        let (selection, pixels, later) = (&call.selection, pixels(&tiles[0].core), stages.later_source());
        let room = stages.room(pixels).max((pixels as f64 * density) as usize);
        // A tile's strongest hold the strongest of all, unless the host drops some that the device cannot tell.
        let is_limited = match selection.strongest() {
            Some(_) => later.is_none() || selection.mask.is_none(),
            None => is_whole && !selection.spread,
        };
        let limit =
            |group: usize| selection.quotas.get(group).filter(|_| is_limited).map_or(usize::MAX, |quota| quota.count);
        let choice = Choice { limits: (0..groups).map(limit).collect(), floor: 0 };
        let (capacity, rows) = match &call.given {
            Some(given) => (0, if is_whole { given.len() } else { given.len().clamp(1, room) }),
            None => (room, choice.rows(room)),
        };
        check_addressable(4 * S::RECORD_WORDS * capacity, MAX_INPUT_BYTES)?;
        let mut plan = Self {
            stages,
            layouts: Vec::new(),
            is_whole,
            pixels,
            capacity,
            rows,
            choice,
            images: [later.or(Some(call.image)), selection.mask.filter(|_| later.is_none())],
            shared: List::sizes(capacity, S::RECORD_WORDS, groups).into(),
            lane: [0, 0, List::counter_bytes(groups), 0],
            tiles,
            earlier_block,
        };
        // Most grids fail on their largest tile.
        if plan.tiles.len() > 1 {
            plan.make_room(job, &largest)?;
            plan.check_fits(job)?;
        }
        for tile in plan.tiles.clone() {
            let layout = plan.make_room(job, &tile)?;
            plan.layouts.push(layout);
        }
        plan.check_fits(job).map(|()| plan)
    }

    fn make_room(&mut self, job: &Job, tile: &Tile) -> Result<(S::Layout, Needs)> {
        let (layout, needs) = self.stages.lay_out(tile, self.capacity)?;
        let [source, mask] = self.images.map(|image| image.map_or(0, |image| image.area_bytes(job.gpu(), &needs.area)));
        check_addressable(source, MAX_INPUT_BYTES)?;
        self.shared.resize(2 + needs.scratch.len(), 0);
        let sizes = self.shared[2..].iter_mut().zip(&needs.scratch);
        let lane = [source, mask, 0, needs.handed];
        sizes.chain(self.lane.iter_mut().zip(&lane)).for_each(|(most, &own)| *most = own.max(*most));
        Ok((layout, needs))
    }

    fn sizes(&self) -> Vec<usize> {
        let lane = [&self.lane[..], &Output::sizes(self.stages.call(), self.rows)].concat();
        if self.is_whole {
            return [&self.shared[..], &lane].concat();
        }
        let bytes = self.shared.iter().chain(&lane).chain(&lane).map(|&bytes| padded(bytes)).sum();
        vec![footprint(bytes).max(self.earlier_block.unwrap_or(0))]
    }

    /// The size of its block, unless it is whole.
    pub fn block(&self) -> Option<usize> {
        (!self.is_whole).then(|| self.sizes()[0])
    }

    fn check_fits(&self, job: &Job) -> Result<()> {
        self.block().zip(self.earlier_block).map_or(Ok(()), |(own, earlier)| check_addressable(own, earlier))?;
        job.check_fits(&self.sizes())
    }

    /// Reserves all memory, and takes the shared buffers out of it.
    pub fn reserve(&self, job: &mut Job) -> Result<(Memory, Vec<Buffer>)> {
        job.reserve(&self.sizes())?;
        let block = self.block().map(|bytes| job.allocate(bytes)).transpose()?;
        let mut memory = block.map_or(Memory::Reservation, |block| Memory::Block { block, used: 0 });
        let shared = self.shared.iter().map(|&bytes| memory.take(job, bytes)).collect::<Result<_>>()?;
        Ok((memory, shared))
    }

    pub fn allocate_lane(&self, job: &mut Job, memory: &mut Memory) -> Result<Lane> {
        let [source, mask, counters, handed] = memory.take_each(job, self.lane)?;
        Ok(Lane { inputs: [source, mask], counters, handed })
    }

    pub fn upload(&self, job: &mut Job, tile: usize, lane: &Lane) -> Result<()> {
        let mut images = self.images.iter().zip(&lane.inputs);
        images.try_for_each(|(&image, room)| Input::upload(job, image, &self.layouts[tile].1.area, room))
    }

    /// Records loading a tile that has been uploaded and, unless sites are given, ranking its own.
    pub fn begin(
        &self,
        job: &mut Job,
        tile: usize,
        shared: &[Buffer],
        lane: &Lane,
        floor: u32,
    ) -> Result<TileWork<'_, S::Layout>> {
        let ((layout, needs), choice) = (&self.layouts[tile], Choice { floor, ..self.choice.clone() });
        let [source, mask] = [0, 1].map(|index| Input::new(job, self.images[index], &needs.area, &lane.inputs[index]));
        let work = TileWork {
            layout,
            source,
            mask,
            scratch: shared[2..].iter().zip(&needs.scratch).map(|(buffer, &bytes)| buffer.slice(0..bytes)).collect(),
            is_first: tile == 0,
            handed: lane.handed.slice(0..needs.handed),
            list: List::begin(job, [&shared[0], &shared[1], &lane.counters], self.capacity, S::RECORD_WORDS, &choice)?,
        };
        self.stages.load(job, &work)?;
        if self.stages.call().given.is_none() {
            self.stages.detect(job, &work)?;
            work.list.rank(job)?;
        }
        Ok(work)
    }

    /// Whether the output has no more rows than the caller has asked for.
    pub fn is_limited(&self) -> bool {
        self.rows < self.capacity
    }
}
