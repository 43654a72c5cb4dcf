"""Each chart's one definition."""
