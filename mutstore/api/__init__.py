"""The operations behind the command line and `mutstore.open`."""
