"""The tests of differential abundance."""
