"""The tests of whether the negative binomial fits."""
