"""Approximate inverses of the normal operator, each an ordinary `Operator`."""
