"""A sample's clade and quality, worked out from its stored calls. docs/quality.md defines the fields."""
