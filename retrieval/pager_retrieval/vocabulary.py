"""tiktoken's o200k_base, built from a checked file, because tiktoken's own loader connects with no time-out (L1)."""

from binascii import a2b_base64
from typing import TYPE_CHECKING

from pager_retrieval.assets import Assets

if TYPE_CHECKING:
    import tiktoken

# How o200k_base cuts text before it merges bytes. This is part of the encoding's definition.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CLITIC = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CLITIC}|{_LEAD}{_UPPER}+{_LOWER}*{_CLITIC}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

_loaded: "tiktoken.Encoding | None" = None


def load_encoding(assets: Assets) -> "tiktoken.Encoding":
    """The process's one encoding. Blocks, for a download if need be, and raises AssetError."""
    global _loaded
    if _loaded is None:
        import tiktoken

        with assets.vocabulary().open("rb") as lines:
            ranks = {a2b_base64(token): int(rank) for token, rank in map(bytes.split, lines)}
        _loaded = tiktoken.Encoding("o200k_base", pat_str=_PATTERN, mergeable_ranks=ranks, special_tokens={})
        ranks.clear()  # 25 MB, of which the encoder has its own copy; tiktoken keeps this one only for pickling
    return _loaded
