"""Checks each source VCF and its index against their checksums, and builds a damaged index again."""

from contextlib import suppress

from mutstore.engine.progress import Progress
from mutstore.errors import StoreError
from mutstore.files.dimensions import read_descriptions, source_files
from mutstore.files.fetching import local_copy
from mutstore.files.preparing import prepare
from mutstore.files.versions import FileVersion, replace_index
from mutstore.store.blobs import Blob, DamagedBlobError, blob_is_intact
from mutstore.store.protocol import Store


def check_indexes(store: Store, progress: Progress) -> list[tuple[FileVersion, bool]]:
    """Each source, and whether its index was rebuilt. Raises for those beyond repair, once the others are mended."""
    files, checked, lost = source_files(store), [], []
    with progress.task("Checking") as advance:
        for done, file in enumerate(files, 1):
            try:
                checked.append((file, mend_index(store, file)))
            except DamagedBlobError:
                lost.append(file.name)
            advance(done / len(files))
    if lost:
        raise StoreError(f"damaged in {store.address}: {', '.join(lost)}. Upload or load each again, or remove it")
    return checked


def mend_index(store: Store, file: FileVersion) -> bool:
    assert file.dimensions
    if blob_is_intact(store, file.dimensions) and blob_is_intact(store, file.content):
        return False
    renamed = {}
    with suppress(DamagedBlobError):
        renamed = read_descriptions(store, [file])[0].renamed
    with local_copy(store, file) as path:
        index = prepare(path, file.name, path.parent, renamed).dimensions
        # Only the index knew what a load had named the samples. An index with other names would be a wrong one.
        if not index or Blob.for_file(index).sha256 != file.dimensions.sha256:
            raise DamagedBlobError(file.name)
        replace_index(store, file, index)
    return True
