"""The front door: checks a problem, and picks its method and preconditioner."""
