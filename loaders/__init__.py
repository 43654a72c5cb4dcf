"""One module per kind of input, and the load that stores what they find."""
