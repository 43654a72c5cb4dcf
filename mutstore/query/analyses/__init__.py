"""One module for each question that users ask, and the statistics that they share."""
