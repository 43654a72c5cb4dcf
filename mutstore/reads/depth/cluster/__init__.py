"""Coverage on a cluster: each task renders a stretch of the genome, and the driver joins them."""
