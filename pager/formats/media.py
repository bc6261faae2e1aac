"""What images, documents and sound cost. Their bytes are never counted as text (T7, T8)."""

import base64
import binascii
import io
import math
import re
from typing import Any

from pager.formats.plain import Message

TYPES = frozenset({"image", "image_url", "input_image", "computer_screenshot", "document", "file", "input_file"})
TYPES |= {"input_audio", "video_url", "image_generation_call"}
UNKNOWN_IMAGE = 1_600
LARGEST_IMAGE = 4_784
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


def is_media(block: Message) -> bool:
    source = block.get("source")
    holds_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    return isinstance(kind := block.get("type"), str) and kind in TYPES and not holds_text


def is_image(block: Message) -> bool:
    return "image" in block["type"] or "screenshot" in block["type"]


def tokens(block: Message, pdf_page: int) -> int:
    address = payload(block)
    data = address.partition(";base64,")[2] or (address if len(address) > 4_096 else "")
    if is_image(block):
        return image_tokens(data)
    if block["type"] == "input_audio":
        return 50 + len(data) // 500
    return pdf_page * (_pdf_pages(_bytes(data)) if data else 1)


def _bytes(data: str) -> bytes:
    try:
        return base64.b64decode(data + "==")
    except (binascii.Error, ValueError):
        return b""


def image_tokens(data: str) -> int:
    """`data` is the image in base64."""
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(_bytes(data[:_HEADER_CHARACTERS])))
    except Exception:  # a damaged header; the provider is the judge of that
        return UNKNOWN_IMAGE
    if width <= 0 or height <= 0:
        return UNKNOWN_IMAGE
    return min(LARGEST_IMAGE, max(85, math.ceil(width / 28) * math.ceil(height / 28)))


def _pdf_pages(document: bytes) -> int:
    # Compressed object streams hide the page objects, and then the size is the only clue.
    return len(_PDF_PAGE_OBJECT.findall(document)) or 1 + len(document) // 100_000
