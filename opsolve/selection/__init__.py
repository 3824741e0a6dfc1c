"""Rules that choose lam or the stopping step. The solves that they need are handed to them."""
