"""How code is compiled: parts, links between them, lanes, BLAS, and users' own functions."""
