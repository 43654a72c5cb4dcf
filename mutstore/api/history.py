"""The part of `Database` for versions, and changes to stored samples."""

from mutstore.api.open_store import OpenStore


class History(OpenStore):
    pass
