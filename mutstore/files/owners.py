"""Two small registers that tie samples to stored files."""
