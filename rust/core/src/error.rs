//! The crate's one error type.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The arguments contradict each other or lie outside their range.
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the work was cancelled")]
    Cancelled,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Refuses the arguments unless `condition` holds.
pub(crate) fn require(condition: bool, message: &'static str) -> Result<()> {
    condition.then_some(()).ok_or(Error::Invalid(message))
}
