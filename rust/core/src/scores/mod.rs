//! Normal scores of counts under their fitted NB.
