"""Lets `python -m tercet.cli` stand for `tercet`."""

from tercet.cli.main import main

main()
