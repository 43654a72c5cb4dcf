"""The place of the web explorer, which is not built yet."""
