"""Files in and tables out."""
