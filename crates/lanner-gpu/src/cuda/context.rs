//! Ownership of driver objects.

use std::sync::Arc;

use cudarc::driver::{DriverError, result, sys};

use crate::Result;

/// A card's primary context, which is the one that PyTorch and CuPy use.
pub struct Context {
    device: sys::CUdevice,
    raw: sys::CUcontext,
}

// SAFETY: a context may be current on any number of threads.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

impl Context {
    pub fn retain(device: sys::CUdevice) -> Result<Arc<Self>> {
        // SAFETY: the device came from the driver, and `drop` releases the context.
        Ok(Arc::new(Self { device, raw: unsafe { result::primary_ctx::retain(device)? } }))
    }

    /// Runs driver calls with this context current, and leaves the thread's own context as it was.
    pub fn run<T>(&self, calls: impl FnOnce() -> std::result::Result<T, DriverError>) -> Result<T> {
        crate::gpu::check_not_forked()?;
        // SAFETY: the context is retained.
        unsafe { sys::cuCtxPushCurrent_v2(self.raw).result()? };
        let outcome = calls();
        // SAFETY: this pops what was pushed above.
        unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()).result()? };
        Ok(outcome?)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if crate::gpu::check_not_forked().is_ok() {
            // SAFETY: every object of this context holds it, so none is left. A failure leaves nothing to undo.
            let _ = unsafe { result::primary_ctx::release(self.device) };
        }
    }
}

/// A driver object that is destroyed on drop.
pub struct Owned<T: Copy> {
    context: Arc<Context>,
    pub raw: T,
    destroy: unsafe fn(T) -> sys::CUresult,
}

// SAFETY: `T` is a driver handle, which is not tied to a thread.
unsafe impl<T: Copy> Send for Owned<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Copy> Sync for Owned<T> {}

impl<T: Copy> Owned<T> {
    pub fn new(context: &Arc<Context>, raw: T, destroy: unsafe fn(T) -> sys::CUresult) -> Self {
        Self { context: context.clone(), raw, destroy }
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner. A failure means a lost context, which has freed it already.
        let _ = self.context.run(|| unsafe { (self.destroy)(self.raw).result() });
    }
}
