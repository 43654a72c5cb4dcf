"""Reads as the sequencer wrote them: parsed, paired, filtered and aligned."""
