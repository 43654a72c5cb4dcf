"""Fetches Picard, the judge of duplicate marking in tests and benchmarks."""

import os
import shutil
from pathlib import Path

import platformdirs
from filelock import FileLock

from mutstore.admin.node.java import find_java
from mutstore.formats.output_files import atomic_folder

VERSION = "3.5.0"
# Only what MarkDuplicates loads. Picard's other dependencies are mostly clients for cloud storage.
_JARS = f"""
    com.github.broadinstitute:picard:{VERSION} com.github.samtools:htsjdk:5.0.0 org.broadinstitute:barclay:5.0.0
    com.intel.gkl:gkl:0.8.11 net.sf.jopt-simple:jopt-simple:5.0.3 commons-io:commons-io:2.14.0
    org.apache.commons:commons-lang3:3.14.0 org.apache.commons:commons-compress:1.26.0
    org.apache.logging.log4j:log4j-api:2.20.0 org.apache.logging.log4j:log4j-core:2.20.0
    commons-logging:commons-logging:1.2 org.xerial.snappy:snappy-java:1.1.10.5
    org.broadinstitute:gatk-native-bindings:1.0.0
"""


def picard_jars() -> Path:
    """The folder of jars. It appears whole or not at all, and needs no network once it is there."""
    from jgo.maven import MavenContext

    cache = platformdirs.user_cache_path("mutstore", ensure_exists=True)
    jars = cache / f"picard-{VERSION}"
    with FileLock(cache / "picard.lock"):
        if not jars.is_dir():
            with atomic_folder(jars) as draft:
                for group, name, version in (jar.split(":") for jar in _JARS.split()):
                    shutil.copy(MavenContext().project(group, name).at_version(version).artifact().resolve(), draft)
    return jars


def mark_duplicates_command(*java_options: str) -> list[str]:
    classes = os.fspath(picard_jars() / "*")
    return [find_java(), *java_options, "-cp", classes, "picard.cmdline.PicardCommandLine", "MarkDuplicates"]
