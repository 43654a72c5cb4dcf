from mutstore.quality._consensus import Consensus
from mutstore.quality.tree import Tree

class Placer:
    def __init__(
        self, tree: Tree, reference: str, labelled: list[tuple[int, str]], window: int, most_in_window: int
    ) -> None: ...
    def place(self, sample: Consensus) -> tuple[int, float, list[float], int, int, int, int, int]: ...
