"""The explorer: its pages, its JSON API and the LAPIS routes."""
