"""The primitives of linear algebra, which LAPACK computes."""
