"""What images, documents and sound cost. Their bytes are never counted as text (T7, T8)."""

import base64
import binascii
import io
import math
import re
from typing import Any

from pager.formats import pdf
from pager.formats.base import Picture
from pager.formats.plain import BYTES, Message

TYPES = frozenset({"image", "image_url", "input_image", "computer_screenshot", "document", "file", "input_file"})
TYPES |= {"input_audio", "video_url", "image_generation_call"}
UNKNOWN_IMAGE = 1_600
LARGEST_IMAGE = 4_784
_LEAST_IMAGE = 85
# OpenAI scales an image down to 512 pixels at "low", and to about 2,500 patches at "high".
_MOST_BY_DETAIL = {"low": 308, "high": 3_000, "original": 36_000}
_HEADER_CHARACTERS = 2**18  # a JPEG's size can follow a long block of camera data
_PDF_PAGE_OBJECT = re.compile(rb"/Type\s*/Page\b")


def payload(block: Message) -> str:
    """The data URL, web address or file id that a media block carries. Base64 data becomes a data URL."""
    holder: Any = block.get("source") or block.get(block["type"]) or block
    if not isinstance(holder, dict):
        return str(holder)
    if isinstance(data := holder.get("data"), str):
        return f"data:{holder.get('media_type', 'audio/*')};base64,{data}"
    keys = ("url", "image_url", "file_data", "file_url", "file_id", "result")
    return next((holder[key] for key in keys if isinstance(holder.get(key), str)), "")


def block_of(address: str, kind: str) -> Message:
    """What a format without typed blocks holds, in the form that the functions here read."""
    return {"type": "input_audio" if address.startswith("data:audio") else kind, "url": address}


def data_url(media_type: str, data: str) -> str:
    """`data` may be in either alphabet of base64."""
    standard = data.removeprefix(BYTES).replace("-", "+").replace("_", "/")
    return f"data:{media_type};base64,{standard}"


def split_data_url(address: str) -> tuple[str, str]:
    """The media type, and the data in base64. Both are empty for any other address."""
    head, separator, data = address.partition(";base64,")
    return (head.removeprefix("data:").partition(";")[0], data) if separator and head.startswith("data:") else ("", "")


def is_media(block: Message) -> bool:
    source = block.get("source")
    holds_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    return isinstance(kind := block.get("type"), str) and kind in TYPES and not holds_text


def is_image(block: Message) -> bool:
    return "image" in block["type"] or "screenshot" in block["type"]


def tokens(block: Message, pdf_page: int) -> int:
    if is_image(block):
        return image_tokens(block)
    data = _data(block)
    if block["type"] == "input_audio":
        return 50 + len(data) // 500
    return pdf_page * (pdf_pages(_bytes(data)) if data else 1)


def picture(block: Message) -> Picture:
    data = _data(block)
    return Picture(len(data), int(max(_size(data) or [0])))


def document(block: Message) -> tuple[str, bytes]:
    """A file's name, and its bytes if the block holds them."""
    holder = block["file"] if isinstance(block.get("file"), dict) else block
    name = holder.get("filename") or holder.get("title")
    return name if isinstance(name, str) else "", _bytes(_data(block))


def _data(block: Message) -> str:
    """In base64, if the block holds it."""
    address = payload(block) or str(block.get("audio_url") or "")
    return address.partition(";base64,")[2] or (address if len(address) > 4_096 else "")


def _bytes(data: str) -> bytes:
    try:
        return base64.b64decode(data + "==")
    except (binascii.Error, ValueError):
        return b""


def image_tokens(block: Message) -> int:
    size = _size(_data(block))
    holder = block["image_url"] if isinstance(block.get("image_url"), dict) else block
    if most := _MOST_BY_DETAIL.get(str(holder.get("detail"))):
        tokens = math.ceil(1.2 * _squares(size, 32)) if size else UNKNOWN_IMAGE
    else:  # Claude's price, which is a little above OpenAI's; any model may be behind a request in OpenAI's formats
        most, tokens = LARGEST_IMAGE, _squares(size, 28) if size else UNKNOWN_IMAGE
    return min(most, max(_LEAST_IMAGE, tokens))


def _size(data: str) -> tuple[float, float] | None:
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(_bytes(data[:_HEADER_CHARACTERS])))
    except Exception:  # a damaged header; the provider is the judge of that
        return None
    return (width, height) if width > 0 and height > 0 else None


def _squares(size: tuple[float, float], side: int) -> int:
    return math.ceil(size[0] / side) * math.ceil(size[1] / side)


def pdf_pages(document: bytes) -> int:
    # The search is much quicker than opening the file, but compressed object streams hide the pages from it.
    return len(_PDF_PAGE_OBJECT.findall(document)) or pdf.page_count(document) or 1 + len(document) // 100_000
