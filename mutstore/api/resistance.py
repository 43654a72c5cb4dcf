"""The part of `Database` for catalogues and drug resistance."""

from mutstore.api.open_store import OpenStore


class Resistance(OpenStore):
    pass
