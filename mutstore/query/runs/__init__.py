"""Reviews a sequencing run: review.py puts together what mixtures.py and dropouts.py find. See docs/runs.md."""
