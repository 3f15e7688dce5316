//! Every operation among other threads, under a tight limit, and with steps that fail.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lanner::{Device, Error};
use sysinfo::{Pid, ProcessesToUpdate, System};

use crate::Subject;
use crate::operations::{Inputs, OPERATIONS};

crate::tests![a_soak_gives_the_serial_results, any_allocation_or_launch_may_fail];

fn resident_bytes() -> u64 {
    let (mut system, own) = (System::new(), Pid::from_u32(std::process::id()));
    system.refresh_processes(ProcessesToUpdate::Some(&[own]), false);
    system.process(own).unwrap().memory()
}

/// One round, or as many as fit `LANNER_SOAK_SECONDS`. Then it should run alone, since it also watches the host's memory.
fn a_soak_gives_the_serial_results(subject: &Subject) {
    let seconds = std::env::var("LANNER_SOAK_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (threads, calls, limit, side) =
        if subject.is_software { (OPERATIONS.len() as u64, 1, 4_000_000, 110) } else { (32, 4, 12_000_000, 420) };
    let (device, end) = (subject.open_with_limit(limit), Instant::now() + Duration::from_secs(seconds));
    let call = |device: &Device, seed: u64| {
        let operation = &OPERATIONS[seed as usize % OPERATIONS.len()];
        (operation, (operation.run)(device, &mut Inputs(Rng::with_seed(seed), side)))
    };
    let mut memory = Vec::new();
    while memory.is_empty() || Instant::now() < end {
        let seeds = Vec::from_iter((0..threads * calls).map(|index| memory.len() as u64 * threads * calls + index));
        let serial: Vec<_> = seeds.iter().map(|&seed| (seed, call(&device, seed).1.unwrap())).collect();
        std::thread::scope(|scope| {
            for own in serial.chunks(calls as usize) {
                scope.spawn(|| {
                    for (seed, expected) in own.iter() {
                        let patience = 3.0 * Rng::with_seed(*seed).f64();
                        let impatient = device.with_monitor(move |progress| {
                            if progress.fraction > patience {
                                ControlFlow::Break(())
                            } else {
                                ControlFlow::Continue(())
                            }
                        });
                        let (operation, found) = match call(&impatient, *seed) {
                            (_, Err(Error::Cancelled)) if patience < 1.0 => call(&device, *seed),
                            outcome => outcome,
                        };
                        operation.assert_same(
                            &found.unwrap_or_else(|error| panic!("{}: {error}", operation.name)),
                            expected,
                        );
                    }
                });
            }
        });
        memory.push(resident_bytes());
    }
    assert!(device.stats().peak_bytes <= limit);
    let [early, late] =
        [0, 1].map(|half| memory.chunks(memory.len().div_ceil(2)).nth(half).and_then(|half| half.iter().max()));
    assert!(late.zip(early).is_none_or(|(late, early)| *late <= early + early / 10), "memory grew: {memory:?}");
}

fn any_allocation_or_launch_may_fail(subject: &Subject) {
    // With room for all, and with little more than the largest tile needs.
    let devices = if subject.is_software {
        vec![subject.open()]
    } else {
        vec![subject.open(), subject.open_with_limit(if subject.is_gpu() { 8_000_000 } else { 3_000_000 })]
    };
    for (device, side) in devices.iter().zip([90, 300]) {
        for operation in OPERATIONS {
            let run = || (operation.run)(device, &mut Inputs(Rng::with_seed(1), side));
            let expected = run().unwrap();
            for (kind, tripwire) in device.tripwires().into_iter().enumerate() {
                // A software GPU runs each launch in slices, so it takes every step only at first.
                let next = |&step: &usize| Some(step + 1 + if subject.is_software && kind == 1 { step } else { 0 });
                for passing in std::iter::successors(Some(0), next) {
                    tripwire.arm(passing);
                    let (outcome, has_passed) = (run(), tripwire.disarm());
                    match (kind, outcome) {
                        (_, Ok(found)) if has_passed || kind == 0 => operation.assert_same(&found, &expected),
                        (0, Err(Error::OutOfMemory { .. })) | (1, Err(Error::Device(_))) if !has_passed => {}
                        (_, other) => {
                            panic!("{} with fault {kind} at step {passing}: {:?}", operation.name, other.err())
                        }
                    }
                    if has_passed {
                        break;
                    }
                }
            }
        }
    }
}
