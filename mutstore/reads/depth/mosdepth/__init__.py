"""The files of the mosdepth preset."""
