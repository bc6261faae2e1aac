"""From text to search terms: blind to case, normal form and accents; aware of paths, identifiers and scripts."""

import threading
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise
from zlib import crc32

import regex
import Stemmer

QUERY_CHARACTERS = 4_000
QUERY_TERMS = 64
_IDENTIFIER_CHARACTERS = 5  # more than a year, "e.g" or "3rd"

# Scripts that put no space between words, and Hangul, where particles join the word before them.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_RUN = rf"[{_UNSPACED}&&\w]"
_WORD = rf"[\w--{_UNSPACED}]{{1,80}}"
_PICTURE = r"\p{Emoji_Presentation}"
# A token is words joined as in a path or an address, a run of unspaced script, or an emoji.
_TOKEN = regex.compile(rf"(?V1){_WORD}(?:[-./\\@:]{_WORD}){{0,15}}|{_RUN}+|{_PICTURE}")
_ASCII_TOKEN = regex.compile(r"(?a)\w{1,80}(?:[-./\\@:]\w{1,80}){0,15}")  # the same, faster
_IS_RUN = regex.compile(rf"(?V1){_RUN}")
_SYLLABLE = regex.compile(r"[\p{Han}\p{Hangul}]")
_JOINT = regex.compile(r"([-./\\@:])")
_HUMP = regex.compile(r"\p{Lu}+(?!\p{Ll})\d*|\p{Lu}?[^\p{Lu}_]+")
# Accents, Hebrew and Arabic vowel points and invisible marks. The breve of й stays: Russian stems need it.
_ACCENT = regex.compile(
    r"(?V1)[[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\ufe00-\ufe0f]&&\p{Mn}](?<![иИ]\u0306)|[\u0640\xad\u200c\u200d]"
)
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "\\": "/"})
_LANGUAGES = {"CYRILLIC": "russian", "ARABIC": "arabic", "GREEK": "greek", "DEVANAGARI": "hindi"}
_CODE_LIKE = regex.compile(r"\w[_./@]\w|\p{Ll}\p{Lu}")

_FUNCTION_WORDS = frozenset(
    """a about after again all also am an and any are aren as at be because been before being between both but by can
    could couldn d did didn do does doesn doing don during each for from had hadn has hasn have haven having he her
    here hers herself him himself his how i if in into is isn it its itself just ll m many me might more most much must
    my myself no nor not of off on once only or other our ours out over re s shall she should shouldn so some such t
    than that the their theirs them themselves then there these they this those through to too until up us ve very was
    wasn we were weren what when where which while who whom whose why will with would wouldn you your yours
    yourself""".split()  # noqa: SIM905
)


def terms(text: str) -> list[int]:
    """The hash of every term in `text`, repeats included."""
    return list(chain.from_iterable(map(_hashes, _tokens(text))))


def word_terms(word: str) -> list[int]:
    """The terms of every text that holds `word`, in any case. Capitals would add the parts that they mark."""
    return terms(word.casefold())


def query_words(query: str) -> list[str]:
    """The distinct words worth looking up. Function words count only in a query that has nothing else."""
    tokens = list(dict.fromkeys(_tokens(ends(query, QUERY_CHARACTERS))))
    tokens = [token for token in tokens if token.casefold() not in _FUNCTION_WORDS] or tokens
    return sorted(tokens, key=len, reverse=True)  # if some must go, keep the long ones, which tend to be rare


def query_terms(query: str) -> list[int]:
    return list(dict.fromkeys(chain.from_iterable(map(_hashes, query_words(query)))))[:QUERY_TERMS]


def is_identifier(word: str) -> bool:
    """Whether it is spelt like a hash, a code, a path or a name in a program, which no other word can stand for."""
    return len(word) >= _IDENTIFIER_CHARACTERS and bool(_CODE_LIKE.search(word) or any(map(str.isdigit, word)))


def ends(text: str, size: int) -> str:
    """`text`, less its middle if it is longer than `size`."""
    return text if len(text) <= size else f"{text[: size // 2]}\n{text[-(size // 2) :]}"


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def _tokens(text: str) -> list[str]:
    return _cut(unaccented(text))


def _cut(text: str) -> list[str]:
    tokens: list[str] = (_ASCII_TOKEN if text.isascii() else _TOKEN).findall(text)
    return tokens


def _hashes(token: str) -> tuple[int, ...]:
    return _remembered_hashes(token) if len(token) <= 40 else _remembered_hashes.__wrapped__(token)


@lru_cache(maxsize=2**16)
def _remembered_hashes(token: str) -> tuple[int, ...]:
    return tuple(crc32(term.encode()) for term in _split(token))


def _split(token: str) -> list[str]:
    """`src/getUser.py` gives src, getus, get, user, py, and the pairs src/getuser and getuser.py."""
    if _IS_RUN.match(token):
        return [a + b for a, b in pairwise(token)] + _SYLLABLE.findall(token) or [token]
    pieces = _JOINT.split(token)
    found = [_fold("".join(pieces[at : at + 3])) for at in range(0, len(pieces) - 2, 2)]
    for word in pieces[::2]:
        humps = _HUMP.findall(word)
        if humps:
            found.append(_stem("".join(humps)))
        if 1 < len(humps) <= 10:  # more is a random string
            found += map(_stem, humps)
    return found


def _fold(word: str) -> str:
    return word.casefold().translate(_PLAIN_LETTERS)


_stemmers = threading.local()  # a stemmer is not safe to share


def _stem(word: str) -> str:
    language = _LANGUAGES.get(unicodedata.name(word[0], "").partition(" ")[0], "english")
    if not hasattr(_stemmers, language):
        setattr(_stemmers, language, Stemmer.Stemmer(language, 0))
    stem: str = getattr(_stemmers, language).stemWord(_fold(word))
    return stem
