"""The fit of one count regression."""
