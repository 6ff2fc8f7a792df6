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
        let threads = rayon::current_num_threads();
        let (run, next) = (1 + count / (128 * threads), AtomicUsize::new(0));
        // Each thread makes its buffers once: large ones that come and go fragment the heap.
        let worker = |_| {
            let (mut own, mut runs) = (None, Vec::new());
            loop {
                let start = next.fetch_add(run, Relaxed);
                if start >= count {
                    return Ok(runs);
                }
                let own = own.get_or_insert_with(&buffers);
                let each = |i| self.check().and_then(|()| work(own, i));
                let found: Result<Vec<T>> = (start..count.min(start + run)).map(each).collect();
                runs.push((start, found.inspect_err(|_| next.store(count, Relaxed))?));
            }
        };
        let runs: Vec<_> =
            (0..threads).into_par_iter().with_max_len(1).map(worker).collect::<Result<_>>()?;
        let mut runs: Vec<_> = runs.into_iter().flatten().collect();
        runs.sort_unstable_by_key(|&(start, _)| start);
        Ok(runs.into_iter().flat_map(|(_, found)| found).collect())
    }
}
