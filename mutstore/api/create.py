"""Creates a store."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from mutstore.engine.progress import Progress
from mutstore.errors import InputError, UsageError
from mutstore.formats.annotation import NoGenesError, read_annotation_file
from mutstore.formats.fasta import read_fasta
from mutstore.formats.finished import finished_file
from mutstore.formats.genbank import is_genbank, read_genbank_sequences
from mutstore.genome.annotation import Annotation
from mutstore.genome.reference import Reference
from mutstore.store.address import Address
from mutstore.store.embedded.store import EmbeddedStore
from mutstore.store.settings import write_settings

MOST_CONTIGS, LONGEST_CONTIG, LONGEST_CONTIG_NAME = 100_000, 2**31 - 1, 255

_BASES = b"ACGTNRYSWKMBDHV"
_AS_DNA = bytes.maketrans(b"U", b"T")


def create_store(
    address: Address,
    reference: Path | None,
    annotation: Path | None,
    aliases: Mapping[str, str],
    min_depth: int,
    replication: int | None,
    progress: Progress,
) -> bool:
    """Returns False if this very store already exists."""
    if min_depth < 1:
        raise UsageError("--min-depth must be at least 1")
    if annotation and not reference and not is_genbank(annotation):
        raise UsageError("--annotation needs --reference, unless it is a GenBank file that holds the sequence too")
    reference = reference or annotation
    genes = annotation or (reference if reference and is_genbank(reference) else None)

    def annotation_of(stored: Reference) -> Annotation:
        if genes is None:
            return Annotation(stored, ())
        try:
            read, notes = read_annotation_file(genes, stored)
        except NoGenesError:
            if annotation:
                raise
            return Annotation(stored, ())  # a GenBank file that was given only as the reference
        for note in notes:
            progress.say(note)
        return read

    if reference:  # read twice, so that a bad reference leaves nothing behind
        for _ in _contigs(reference, progress, "Checking the reference"):
            pass
    contigs = _contigs(reference, progress, "Storing the reference") if reference else iter(())
    if not isinstance(address, Path):
        from mutstore.store.cassandra.keyspace import create_keyspace

        with closing(create_keyspace(address, replication, progress)) as keyspace:
            return write_settings(keyspace, contigs, aliases, min_depth, annotation_of)
    refuse_replication(replication)
    if address.exists():
        with closing(EmbeddedStore(address)) as existing:
            return write_settings(existing, contigs, aliases, min_depth, annotation_of)
    with new_embedded_store(address) as store:
        return write_settings(store, contigs, aliases, min_depth, annotation_of)


def refuse_replication(replication: int | None) -> None:
    if replication not in (None, 1):
        raise UsageError("--replication applies to Cassandra, and this store is a single file")


@contextmanager
def new_embedded_store(path: Path) -> Iterator[EmbeddedStore]:
    """The file gets its name only if the block succeeds."""
    for suffix in ("-journal", "-wal", "-shm"):  # SQLite would replay a deleted store's into the new one
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    with finished_file(path, private=True) as draft, closing(EmbeddedStore.create(draft)) as store:
        yield store


def _contigs(path: Path, progress: Progress, task: str) -> Iterator[tuple[str, bytes]]:
    seen: set[str] = set()
    with progress.task(task) as advance:
        for header, letters, _ in read_genbank_sequences(path) if is_genbank(path) else read_fasta(path, advance):
            name, bases = "".join(header.split()[:1]), letters.upper().translate(_AS_DNA)
            if not 0 < len(name) <= LONGEST_CONTIG_NAME:
                raise InputError(path, f"a contig's name must have from 1 to {LONGEST_CONTIG_NAME} characters")
            if name in seen:
                raise InputError(path, f"two contigs are named {name}. A name ends at the first space")
            if not 0 < len(bases) <= LONGEST_CONTIG:
                raise InputError(path, f"contig {name} must have from 1 to {LONGEST_CONTIG:,} bases")
            if stray := bases.translate(None, _BASES)[:1]:
                hint = "Remove the gaps of an aligned sequence" if stray in b"-." else "A reference is DNA or RNA"
                raise InputError(path, f"contig {name} has {chr(stray[0])!r} at {bases.index(stray) + 1}. {hint}")
            seen.add(name)
            if len(seen) > MOST_CONTIGS:
                raise InputError(path, f"a reference may have at most {MOST_CONTIGS:,} contigs")
            yield name, bases
    if not seen:
        raise InputError(path, "the file holds no sequence")
