"""The part of `Database` for explaining a mutation, and following alleles across samples."""

from mutstore.api.open_store import OpenStore


class Tracing(OpenStore):
    pass
