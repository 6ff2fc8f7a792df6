"""The count table, its values and its size factors."""
