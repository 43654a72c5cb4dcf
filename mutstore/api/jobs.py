"""VCF subset jobs, as `Database` offers them."""

from mutstore.api.open_store import OpenStore


class Jobs(OpenStore):
    pass
