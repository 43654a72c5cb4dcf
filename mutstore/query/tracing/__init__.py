"""`explain` and `trajectory`, which read each chosen sample's record."""
