"""`compare` and `rising`, and their statistics."""
