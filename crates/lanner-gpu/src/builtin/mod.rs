//! The runtime's own kernels.

#[cfg(feature = "kernel-source")]
mod kernels;

pub const THREADS: u32 = 256;
/// Words that one cube of [`FILL`] writes.
pub const FILL_WORDS: u32 = THREADS * 16;
/// The words of [`PROBE`]'s buffer.
pub const PROBE_WORDS: u32 = 1 << 14;
/// Operations in a round of one cube of [`PROBE`]; this defines the unit of [`Work`](crate::Work).
pub const PROBE_ROUND_OPERATIONS: usize = THREADS as usize * 12;

crate::arguments! {
    pub struct FillArgs {
        pub words: u32,
        pub value: u32,
    }

    pub struct ProbeArgs {
        pub rounds: u32,
    }
}

crate::kernels! {
    pub static FILL = kernels::fill(target; FillArgs), threads THREADS;
    pub static PROBE = kernels::probe(data; ProbeArgs), threads THREADS;
}
