class Consensus:
    length: int
    substitutions: int  # at sites that are not mixed
    mixed: int
    ambiguous: int  # mixed sites that are IUPAC codes, and so are also unread
    unread: int
    unread_ends: int  # of the unread bases, those before the first read one and after the last
    def __init__(self, calls: bytes, unread: bytes, length: int) -> None: ...

def frameshifts_and_stops(residues: bytes) -> tuple[list[int], list[int]]: ...
