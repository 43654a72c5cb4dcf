"""Tells the network file systems on which one host does not see another's locks."""

import os
from pathlib import Path

import psutil

ONE_HOST = "MUTSTORE_ONE_HOST"

_LOCAL_LOCK_OPTIONS = {"nolock", "local_lock=all", "local_lock=posix", "localflock", "noflock", "nobrl"}
# BeeGFS shares locks only under a setting that its mount options do not show.
_LOCAL_LOCK_TYPES = {"beegfs", "fuse.sshfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone"}


def why_locks_are_local(path: Path) -> str | None:
    """None where locks bind every host, or where the user vouches that there is only one."""
    if os.environ.get(ONE_HOST):
        return None
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    if not mounts:
        return None
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))  # a later mount hides an earlier one
    if options := _LOCAL_LOCK_OPTIONS.intersection(mount.opts.split(",")):
        return f"{mount.mountpoint} is mounted with {min(options)}"
    return f"{mount.mountpoint} is {mount.fstype}" if mount.fstype in _LOCAL_LOCK_TYPES else None
