"""Paging beneath a boto3 client, in place of the session that sends its requests."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from botocore.awsrequest import AWSRequest, AWSResponse
from urllib3 import HTTPResponse

from pager.formats.http import wire_for
from pager.integrations.exchange import Paging
from pager.integrations.request import Request
from pager.integrations.steps import Head, Response, Start, drive, is_signed, unsigned


class PagingSession:
    def __init__(self, session: Any, paging: Paging, signer: Any) -> None:
        self.unpaged: Any = getattr(session, "unpaged", session)  # a second wrap replaces the first
        self._paging, self._signer = paging, signer

    def send(self, request: Any) -> Any:
        url = urlsplit(request.url)
        if not (wire := wire_for(request.method, url.path)):
            self._paging.conversations.unpaged.other_route(request.method, url.path)
            return self.unpaged.send(request)
        headers = {
            name: value.decode() if isinstance(value, bytes) else value for name, value in request.headers.items()
        }
        body = request.body.read() if hasattr(request.body, "read") else request.body or b""
        read = Request(
            wire, body.encode() if isinstance(body, str) else bytes(body), url.hostname or "", headers, url.path
        )
        if not read.can_be_paged(self._paging.conversations.unpaged):
            return self.unpaged.send(self._with_content(request, headers, self._paging.redacted(read)))

        @contextmanager
        def send(content: bytes) -> Iterator[Response[Iterator[bytes]]]:
            response = self.unpaged.send(self._with_content(request, headers, content))
            with closing(response.raw):
                yield Response(Head(response.status_code, list(response.headers.items())), response.raw.stream())

        output = drive(self._paging.exchange(read).steps(), send)
        start = next(output)
        assert isinstance(start, Start)
        if start.content is None:
            return AWSResponse(request.url, start.head.status, dict(start.head.headers), _Stream(output))
        output.close()
        whole = HTTPResponse(io.BytesIO(start.content), preload_content=False)
        return AWSResponse(request.url, start.head.status, dict(start.head.headers), whole)

    def close(self) -> None:
        self.unpaged.close()

    def _with_content(self, request: Any, headers: dict[str, str], content: bytes) -> Any:
        changed = AWSRequest("POST", request.url, dict(unsigned(headers.items())), content, stream_output=True)
        if is_signed(headers.items()):  # the signature covers the body (BR16)
            changed.context.update(getattr(request, "context", None) or {})
            self._signer.sign("Converse", changed)
        return changed.prepare()


@dataclass
class _Stream:
    """As much of a raw response as botocore's event streams use."""

    output: Generator[Any, None, None]

    def stream(self) -> Iterator[bytes]:
        return self.output

    def close(self) -> None:
        self.output.close()
