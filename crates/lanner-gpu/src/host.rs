//! Host memory for large results.

use bytemuck::Pod;

use crate::{Error, Result};

pub const HUGE_PAGE: usize = 2 << 20;

/// Zeros that cost nothing until they are written. Linux is asked for huge pages, since otherwise the first write to
/// a large result spends most of its time on page faults.
pub fn zeroed_vec<T: Pod>(count: usize) -> Result<Vec<T>> {
    let needed = count.saturating_mul(size_of::<T>());
    let values = bytemuck::try_zeroed_vec::<T>(count).map_err(|()| Error::OutOfMemory { needed, allowed: 0 })?;
    #[cfg(target_os = "linux")]
    {
        let skipped = values.as_ptr().cast::<u8>().align_offset(HUGE_PAGE);
        let bytes = needed.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range lies inside the vector, and the advice changes no content. It may be declined.
            unsafe { libc::madvise(values.as_ptr().byte_add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE) };
        }
    }
    Ok(values)
}
