"""The stored files, as `Database` offers them."""

from mutstore.api.open_store import OpenStore


class Files(OpenStore):
    pass
