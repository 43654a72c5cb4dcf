"""Pure values: mutations, references, dates and samples. Positions are 1-based and inclusive."""
