"""The read tools, each a step from one lazy collection of reads to another, or to a value."""
