"""The Python interface, which the command line and the explorer call too. Start at database.py."""
