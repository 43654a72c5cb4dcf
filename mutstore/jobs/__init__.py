"""The queue of background jobs, and the workers that run them."""
