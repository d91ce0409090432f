"""The linear algebra of least squares: feature matrices, their sums, and the one solver."""
