"""`python -m lilith`."""

from lilith.cli import main

main()
