"""The text of a PDF, through pypdf."""

import io
import logging
import time
from typing import TYPE_CHECKING, NamedTuple

from pager import limits

if TYPE_CHECKING:
    from pypdf import PdfReader

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # or it prints every flaw that it has coped with


class Extraction(NamedTuple):
    text: str  # each page under its number
    problem: str = ""  # why that is not all of it


class _OutOfTime(BaseException):
    """pypdf passes over any Exception that arises inside a form."""


def is_pdf(document: bytes) -> bool:
    return b"%PDF-" in document[:1_024]


def page_count(document: bytes) -> int | None:
    try:
        return len(_opened(document).pages) if is_pdf(document) and len(document) <= limits.PDF_BYTES else None
    except Exception:  # a damaged file fails in many ways, and the provider is the judge of it
        return None


def extract(document: bytes) -> Extraction:
    if len(document) > limits.PDF_BYTES:
        return Extraction("", f"it is larger than the limit of {limits.PDF_BYTES:,} bytes")
    deadline, texts, problem = time.monotonic() + limits.PDF_SECONDS, list[str](), ""

    def check_time(*_: object) -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    try:
        for page in _opened(document).pages:
            check_time()
            if len(texts) == limits.PDF_PAGES or sum(map(len, texts)) > limits.PDF_CHARACTERS:
                problem = f"it has over {limits.PDF_PAGES:,} pages or {limits.PDF_CHARACTERS:,} characters"
                break
            texts.append(page.extract_text(visitor_operand_before=check_time).strip()[: limits.PDF_CHARACTERS])
    except _OutOfTime:
        problem = f"reading it took over {limits.PDF_SECONDS} seconds"
    except Exception as error:
        problem = f"it is damaged or encrypted ({type(error).__name__})"
    if not any(texts):
        return Extraction("", problem or "it holds no text, as is usual for a scan")
    text = "".join(f"(page {number})\n{words or '(no text)'}\n" for number, words in enumerate(texts, 1))
    if problem:
        return Extraction(
            f"{text}(the pages after this one could not be read)\n", f"after page {len(texts):,}, {problem}"
        )
    blank = texts.count("")
    return Extraction(text, f"{blank:,} of its {len(texts):,} pages hold no text" if 2 * blank > len(texts) else "")


def _opened(document: bytes) -> "PdfReader":
    from pypdf import PdfReader

    return PdfReader(io.BytesIO(document))
