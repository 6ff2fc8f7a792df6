"""The negative binomial: means, residuals, fits, draws and dispersion models."""
