"""From the evidence to a verdict and advice."""
