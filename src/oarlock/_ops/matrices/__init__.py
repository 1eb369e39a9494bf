"""Linear algebra on stacks of matrices: LAPACK gives the values, and primitives the gradients."""
