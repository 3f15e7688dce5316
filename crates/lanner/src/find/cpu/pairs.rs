//! Copies scattered pairs of pixels into rows. Arithmetic on those is vectorised with or without gather instructions.

pub const LENGTH: usize = 128;

pub struct Pairs<const N: usize> {
    /// Of each point.
    pub indices: [u32; LENGTH],
    pub rows: [[[u32; 2]; LENGTH]; N],
}

impl<const N: usize> Pairs<N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { indices: [0; LENGTH], rows: [[[0; 2]; LENGTH]; N] }
    }

    /// Fills each row with the pairs that are its offset beyond the first `count` indices.
    #[inline(always)]
    pub fn fetch(&mut self, words: &[u32], offsets: [u32; N], count: usize) {
        let span = offsets.into_iter().fold(0, u32::max) as usize + 2;
        for (point, &index) in self.indices[..count].iter().enumerate() {
            let near = &words[index as usize..][..span];
            for (row, offset) in self.rows.iter_mut().zip(offsets) {
                row[point].copy_from_slice(&near[offset as usize..][..2]);
            }
        }
    }

    #[inline(always)]
    pub fn of(&self, point: usize) -> [[u32; 2]; N] {
        let mut pairs = [[0; 2]; N];
        for (pair, row) in pairs.iter_mut().zip(&self.rows) {
            *pair = [row[point][0], row[point][1]];
        }
        pairs
    }
}
