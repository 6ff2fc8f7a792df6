//! Parallel loops that another thread can watch and cancel.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use crate::{Error, Result};

/// The state that running work shares with whoever waits for it.
#[derive(Default)]
pub struct Job {
    cancelled: AtomicBool,
    done: AtomicUsize,
}

impl Job {
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Fails once the job is cancelled. Long loops call this on every turn.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Records finished units of work.
    pub fn advance(&self, units: usize) {
        self.done.fetch_add(units, Relaxed);
    }

    /// The units finished since the last call.
    pub fn take_progress(&self) -> usize {
        self.done.swap(0, Relaxed)
    }

    /// `work(buffers, i)` for each `i` below `count`, in order, on the current rayon pool.
    pub fn map<B, T: Send>(
        &self,
        count: usize,
        buffers: impl Fn() -> B + Sync + Send,
        work: impl Fn(&mut B, usize) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        // Items differ a thousandfold in cost, so no thread may be left holding a long run of them.
        let longest_run = 1 + count / (128 * rayon::current_num_threads());
        (0..count)
            .into_par_iter()
            .with_max_len(longest_run)
            .map_init(buffers, |buffers, i| self.check().and_then(|()| work(buffers, i)))
            .collect()
    }
}
