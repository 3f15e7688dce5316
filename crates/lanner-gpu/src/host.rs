//! Host memory for large results.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;

/// Runs `fill` while another thread has Linux map the pages of a large, new result. Clearing them would otherwise take
/// the copiers as long as the copy itself.
pub fn fill_with_pages_mapped<T, R>(values: &mut [T], fill: impl FnOnce(&mut [T]) -> R) -> R {
    // Allocators keep smaller blocks mapped.
    const LEAST_BYTES: usize = 32 << 20;
    let (start, bytes, is_done) = (values.as_ptr() as usize, size_of_val(values), AtomicBool::new(false));
    if bytes < LEAST_BYTES || cfg!(not(target_os = "linux")) {
        return fill(values);
    }
    std::thread::scope(|scope| {
        let pages = (start.next_multiple_of(HUGE_PAGE)..start + bytes - HUGE_PAGE).step_by(HUGE_PAGE);
        let map = || {
            for _page in pages.take_while(|_| !is_done.load(Relaxed)) {
                // SAFETY: the page lies inside the slice, and the advice changes no content. It may be declined.
                #[cfg(target_os = "linux")]
                unsafe {
                    libc::madvise(_page as *mut _, HUGE_PAGE, libc::MADV_POPULATE_WRITE)
                };
            }
        };
        // Without the thread, it only takes longer.
        drop(std::thread::Builder::new().spawn_scoped(scope, map));
        let outcome = fill(values);
        is_done.store(true, Relaxed);
        outcome
    })
}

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
