"""From the p-values of features to a statement about the table that holds its level."""
