//! What the linear-model and quasi-likelihood pipelines compute for each feature.
