"""Geometric multigrid with Galerkin coarse operators, on the cells being solved for."""
