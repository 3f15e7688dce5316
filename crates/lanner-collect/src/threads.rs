//! Runs a collection's tasks on this machine. Each thread takes whole tasks, so while one waits for a GPU, others decode
//! or verify. The caller's thread is the writer.

use std::num::NonZero;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use lanner::Device;
use lru::LruCache;
use parking_lot::Mutex;

use crate::error::invalid;
use crate::{Collection, Features, Options, Outcome, Progress, Result, Summary, Task};

const REPORT_EVERY: Duration = Duration::from_millis(40);
/// Tasks that wait for a thread, so that none idles while the writer is busy.
const QUEUED: usize = 4;

type Order = (Task, Vec<Arc<Features>>);
type Reply = std::thread::Result<Result<Outcome>>;

/// Describes, matches and verifies the photos in a folder and below it, as far as the database does not have them yet.
///
/// It uses all the devices, and as many threads as the first may. `monitor` is called on the calling thread; `Break` ends
/// the run with [`Cancelled`](lanner::Error::Cancelled). However a run ends, the next goes on from there.
pub fn collect(
    devices: &[Device],
    folder: impl AsRef<Path>,
    database: impl AsRef<Path>,
    options: &Options,
    monitor: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Summary> {
    let Some(first) = devices.first() else { return invalid("there is no device to work on".into()) };
    let side = if devices.iter().all(Device::is_hardware_gpu) { 16 } else { 2 };
    let mut collection = Collection::open(folder.as_ref(), database.as_ref(), options, side)?;
    let threads = first.thread_count().next_multiple_of(devices.len());
    let ((orders, queue), (replier, replies)) = (channel::<Order>(), channel());
    let (queue, is_over, running) = (Mutex::new(queue), Arc::new(AtomicBool::new(false)), AtomicUsize::new(0));
    let seen = is_over.clone();
    let go_on = move || if seen.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    std::thread::scope(|scope| {
        for device in devices.iter().cycle().take(threads) {
            scope.spawn(|| {
                let asked = go_on.clone();
                let device = device.with_monitor(move |_| asked());
                for (task, features) in
                    std::iter::from_fn(|| queue.lock().recv().ok()).take_while(|_| go_on().is_continue())
                {
                    // With few tasks left, each shares its work among the idle cores.
                    let device =
                        if 2 * running.load(Relaxed) > threads { device.on_one_thread() } else { device.clone() };
                    _ = replier.send(catch_unwind(AssertUnwindSafe(|| task.run(&device, &features, &go_on))));
                }
            });
        }
        let outcome = lead(&mut collection, (orders, replies), threads + QUEUED, &running, monitor);
        is_over.store(true, Relaxed);
        outcome
    })?;
    collection.finish()
}

fn lead(
    collection: &mut Collection,
    (orders, replies): (Sender<Order>, Receiver<Reply>),
    most_running: usize,
    running: &AtomicUsize,
    mut monitor: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<()> {
    let mut kept = LruCache::new(NonZero::new(collection.worth_keeping()).unwrap_or(NonZero::<usize>::MIN));
    loop {
        while running.load(Relaxed) < most_running
            && let Some(task) = collection.next_task()?
        {
            let features = task
                .needs()
                .iter()
                .map(|&id| kept.try_get_or_insert(id, || collection.features(id).map(Arc::new)).cloned());
            let features = features.collect::<Result<_>>()?;
            running.fetch_add(1, Relaxed);
            _ = orders.send((task, features));
        }
        monitor(collection.progress()).continue_value().ok_or(lanner::Error::Cancelled)?;
        if running.load(Relaxed) == 0 {
            return Ok(());
        }
        if let Ok(reply) = replies.recv_timeout(REPORT_EVERY) {
            running.fetch_sub(1, Relaxed);
            collection.store(reply.unwrap_or_else(|panic| resume_unwind(panic))?)?;
        }
    }
}
