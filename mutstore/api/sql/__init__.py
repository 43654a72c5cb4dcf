"""SQL over alignment files and a store."""
