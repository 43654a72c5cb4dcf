"""What only the explorer and its API ask: pages of rows, completions, and what lies behind a number."""
