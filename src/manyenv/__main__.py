"""`python -m manyenv`."""

from manyenv.cli import main

main()
