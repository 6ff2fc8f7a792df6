"""What every stage uses: errors, ids, limits, the runner and the result type."""
