"""What only the LAPIS routes ask: letters in place of events, typed fields and free ranges of dates."""
