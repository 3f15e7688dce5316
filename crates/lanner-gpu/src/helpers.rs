//! Lending borrowed work to a pool of threads.
//!
//! Rayon's scopes do this too, but a caller that is itself a thread of rayon runs other tasks while it waits. One of those
//! could be a second call, waiting for the memory that the first holds.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, channel};

use rayon::ThreadPool;

/// Work for a helper.
pub type Errand<'a> = Box<dyn FnOnce() + Send + 'a>;

struct Ends(Receiver<std::thread::Result<()>>);

impl Drop for Ends {
    fn drop(&mut self) {
        self.0.iter().for_each(drop);
    }
}

/// Runs `lead`, which may give errands to the pool, and then only waits for those.
pub fn with_helpers<'a, T>(pool: &ThreadPool, lead: impl FnOnce(&dyn Fn(Errand<'a>)) -> T) -> T {
    let (sender, receiver) = channel();
    let ends = Ends(receiver);
    let outcome = lead(&move |errand| {
        // SAFETY: even in a panic, `ends` waits until each sender is gone, which its errand has ended by.
        let (errand, sender) = (unsafe { std::mem::transmute::<Errand<'a>, Errand<'static>>(errand) }, sender.clone());
        pool.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(errand)))));
    });
    ends.0.iter().for_each(|end| end.unwrap_or_else(|panic| resume_unwind(panic)));
    outcome
}
