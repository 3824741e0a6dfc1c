"""`Operator`, its lazy algebra, and the vector primitives."""
