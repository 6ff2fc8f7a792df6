"""Whether a dispersion model is adequate (Mi, Di and Schafer 2015)."""
