//! Runs a call into the core without the GIL, on threads of its own.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use countfit_core::{Error, Job};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::prelude::*;

pub const MAX_THREADS: usize = 1024;
/// How often the waiting thread looks for Ctrl-C and reports progress.
const TICK: Duration = Duration::from_millis(100);

pyo3::import_exception!(countfit, InputError);

/// The one place where the core's errors become Python's.
pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => InputError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
    }
}

/// How many threads the process may use at once, within the limits of its container.
#[pyfunction]
pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Python's `Work`.
#[derive(FromPyObject)]
pub struct Work {
    threads: usize,
    advance: Option<Py<PyAny>>,
}

impl Work {
    pub fn run<T: Send>(
        &self,
        py: Python,
        task: impl FnOnce(&Job) -> countfit_core::Result<T> + Send,
    ) -> PyResult<T> {
        // A pool for each call, because rayon's global one hangs in a forked child.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).build();
        let pool = pool.map_err(|error| PyOSError::new_err(error.to_string()))?;
        let job = &Job::default();
        py.detach(|| {
            pool.in_place_scope(|scope| {
                let (sender, receiver) = channel();
                scope.spawn(move |_| drop(sender.send(task(job))));
                loop {
                    match receiver.recv_timeout(TICK) {
                        Ok(result) => return result.map_err(to_python),
                        Err(RecvTimeoutError::Timeout) => {
                            Python::attach(|py| self.tick(py, job))
                                .inspect_err(|_| job.cancel())?;
                        }
                        // The task panicked, which the scope passes on as it ends.
                        Err(RecvTimeoutError::Disconnected) => {
                            return Err(to_python(Error::Cancelled));
                        }
                    }
                }
            })
        })
    }

    fn tick(&self, py: Python, job: &Job) -> PyResult<()> {
        py.check_signals()?;
        if let Some(advance) = &self.advance {
            advance.call1(py, (job.take_progress(),))?;
        }
        Ok(())
    }
}
