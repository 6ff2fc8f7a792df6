"""Dispersion models, and the tests of Mi, Di and Schafer (2015) of whether one is adequate."""
