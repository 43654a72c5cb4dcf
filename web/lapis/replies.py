"""Sends LAPIS's replies: in its JSON envelope, streamed, and compressed or as a file if the request says so."""

import calendar
import json
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from http import HTTPStatus
from importlib.metadata import version
from itertools import chain, islice
from typing import Any
from urllib.parse import quote

import zstandard
from flask import Response, request

from mutstore.store.snapshot import Snapshot
from mutstore.web.lapis.parameters import RequestParameters

JSON = {"json": "application/json"}

_ENGINE = f"mutstore {version('mutstore')}"
_COMPRESSIONS = {"gzip": ".gz", "zstd": ".zst", "none": ""}
_PIECE = 1 << 16  # bytes
_LONGEST_NAME = 100


def data_version(snapshot: Snapshot) -> str:
    """LAPIS's dataVersion: the version's commit time in seconds, raised where needed to exceed the version before."""
    seconds = 0
    for entry in snapshot.versions:
        seconds = max(seconds + 1, calendar.timegm(entry.committed.utctimetuple()))
    return str(seconds)


def info(snapshot: Snapshot | None) -> dict[str, str | None]:
    return {
        "dataVersion": data_version(snapshot) if snapshot else None,
        "requestId": str(uuid.uuid4()),
        "requestInfo": f"mutstore, version {snapshot.version} of the store" if snapshot else "mutstore",
        "reportTo": "Whoever runs this server",
        "lapisVersion": "0.8.0",
        "siloVersion": _ENGINE,
    }


def error_reply(status: int, message: str) -> Response:
    error = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": message}
    return Response(json.dumps({"error": error, "info": info(None)}), status, mimetype=JSON["json"])


def bare_reply(snapshot: Snapshot, content: Any) -> Response:
    """JSON without the envelope."""
    return Response(as_json(content), mimetype=JSON["json"], headers={"lapis-data-version": data_version(snapshot)})


def as_json(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"))


def enveloped(snapshot: Snapshot, data: Iterable[str]) -> Iterator[str]:
    """Wraps pieces of JSON text as LAPIS does, in an object with `data` and `info`."""
    return chain(['{"data":'], data, [f',"info":{as_json(info(snapshot))}}}'])


def json_array(batches: Iterable[list[Any]]) -> Iterator[str]:
    yield "["
    for number, batch in enumerate(batches):
        items = as_json(batch)[1:-1]
        yield f",{items}" if number else items
    yield "]"


class Delivery:
    """The parameters that say how a reply is sent.

    `formats` has the media type of each dataFormat, the default first.
    """

    def __init__(self, parameters: RequestParameters, formats: Mapping[str, str], name: str) -> None:
        self.format = parameters.choice("dataFormat", formats) or _accepted(formats)
        self._media_type = formats[self.format]
        self._compression = parameters.choice("compression", _COMPRESSIONS) or "none"
        self._as_file = parameters.choice("downloadAsFile", ("true", "false")) == "true"
        self._name = parameters.text("downloadFileBasename") or name

    def reply(self, snapshot: Snapshot, texts: Iterable[str]) -> Response:
        """Streams the texts. The first pieces are made at once, so that a failure there still gets an error status."""
        pieces = _pieces(texts)
        media_type = f"{self._media_type};charset=UTF-8"
        start = list(islice(pieces, 2))
        body: Iterable[bytes] = chain(start, pieces) if len(start) > 1 else start
        if self._compression != "none":
            body, media_type = _compressed(body, self._compression), f"application/{self._compression}"
        headers = {"lapis-data-version": data_version(snapshot), "Vary": "Accept"}
        if self._as_file:
            name = re.sub(r"[^\w .+-]", "_", self._name[:_LONGEST_NAME])
            name += f".{self.format.partition('-')[0]}{_COMPRESSIONS[self._compression]}"
            plain = re.sub(r"[^ -~]", "_", name)
            headers["Content-Disposition"] = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"
        return Response(body, content_type=media_type, headers=headers)


def _accepted(formats: Mapping[str, str]) -> str:
    """The format that the Accept header asks for, or the default."""
    by_type = {media_type: name for name, media_type in formats.items()}
    for accepted, quality in request.accept_mimetypes:
        media_type = re.sub(r"\s|;\s*charset=[^;]*", "", accepted.lower())
        if quality and media_type in by_type:
            return by_type[media_type]
    return next(iter(formats))


def _pieces(texts: Iterable[str]) -> Iterator[bytes]:
    piece = bytearray()
    for text in texts:
        piece += text.encode()
        if len(piece) >= _PIECE:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _compressed(pieces: Iterable[bytes], compression: str) -> Iterator[bytes]:
    packer = zlib.compressobj(1, wbits=31) if compression == "gzip" else zstandard.ZstdCompressor().compressobj()
    yield from filter(None, map(packer.compress, pieces))
    yield packer.flush()
