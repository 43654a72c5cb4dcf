"""The part of `Database` for comparisons and growth."""

from mutstore.api.open_store import OpenStore


class Trends(OpenStore):
    pass
