"""Copes with a cap on memory, such as `ulimit -v` and cluster schedulers set."""

import os
import resource

_M_ARENA_MAX = -8  # of glibc's mallopt


def memory_cap() -> int | None:
    """The cap in bytes, if there is one. It limits address space, so memory that is only reserved counts too."""
    caps = (resource.getrlimit(limit)[0] for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((cap for cap in caps if cap != resource.RLIM_INFINITY), default=None)


def reserve_no_spare_memory() -> None:
    """Stops Arrow from reserving 1 GB at once, and glibc 64 MB for each thread. Call it before Arrow is imported."""
    import ctypes

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # for workers
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Under a cap, it may also show as a library that cannot be loaded or a thread that cannot be started."""
    signs = ("failed to map segment", "can't start new thread", "Cannot allocate memory", "bad_alloc", "Out of Memory")
    while error:
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in signs):
            return True
        error = error.__cause__ or error.__context__
    return False


def out_of_memory_message() -> str:
    cap = memory_cap()
    remedy = f"Raise this process's cap of {cap >> 20:,} MB (ulimit -v or -d)" if cap else "Free some"
    return f"there is not enough memory. {remedy}, or try fewer `workers=`"
