"""Recurrences as generators, and the one driver that runs them."""
