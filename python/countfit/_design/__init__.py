"""From a formula and options to a study, and to what it compares."""
