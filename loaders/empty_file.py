"""Loads a file of no bytes, which is all that some pipelines leave of a clean negative control."""

from collections.abc import Iterator

from mutstore.loaders.contract import LoaderJob, LoaderOutput, ParsedSample


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    yield ParsedSample(job.lone_name(), "", [])
