"""`python -m opsolve`."""

from opsolve.cli import main

main(prog_name="opsolve")
