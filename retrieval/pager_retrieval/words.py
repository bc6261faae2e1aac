"""From text to search terms: blind to case, normal form and accents; aware of paths, identifiers and scripts."""

import math
import threading
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import chain, pairwise
from zlib import crc32

import regex
import Stemmer

QUERY_CHARACTERS = 4_000
QUERY_TERMS = 64
KEYWORD_CHARACTERS = 20_000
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
_PHRASE = regex.compile(r"\p{Han}{2,4}|[\p{Katakana}ー]{2,12}|[^\p{Han}\p{Hiragana}\p{Katakana}ー]{2,12}")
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
_COMMON_WORDS = _FUNCTION_WORDS | frozenset(
    """able absolutely actually already always amazing another anything around assistant awesome back based best better
    class come const cool def definitely different done down else even ever every everything false feel few find first
    func function get gets getting give glad going good got great happy hear hello help hey however import important
    including keep kind know last let like little look looking looks lot love made make makes making may maybe need
    needs never new next nice nil none now null okay one own people please pretty really return right said same see
    self since something sorry sounds still super sure take thank thanks thing things think time totally true try two
    use used user using var want way well without wow yeah yes yet""".split()  # noqa: SIM905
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


def keywords(text: str, limit: int) -> list[str]:
    """The words that best tell `text` apart, best first, judged by their shape and number alone."""
    text = unicodedata.normalize("NFC", ends(text, KEYWORD_CHARACTERS))
    counts = Counter(_cut(text))
    for run in [token for token in counts if not token.isascii() and _IS_RUN.match(token)]:
        counts.update(_PHRASE.findall(run) * counts.pop(run))
    best: dict[str, tuple[float, str]] = {}
    for word, count in counts.items():
        if weight := _shape(word):
            if word.istitle() and _follows_word(text, text.rfind(word)):
                weight += 1.0  # a name
            key, score = word.casefold().removesuffix("s"), weight * (1 + 0.5 * math.log(count))
            best[key] = max(best.get(key, (0.0, "")), (score, word))
    return [word for _, word in sorted(best.values(), key=lambda entry: -entry[0])[: max(limit, 0)]]


def ends(text: str, size: int) -> str:
    """`text`, less its middle if it is longer than `size`."""
    return text if len(text) <= size else f"{text[: size // 2]}\n{text[-(size // 2) :]}"


def _tokens(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _cut(text)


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


@lru_cache(maxsize=2**14)
def _shape(word: str) -> float:
    """How likely a word is to be rare, from its spelling."""
    letters = sum(map(str.isalpha, word))
    if _IS_RUN.match(word):
        return 1.0 + 0.1 * min(len(word), 4)
    if not 3 <= len(word) <= 48 or 2 * letters < len(word) or word.casefold() in _COMMON_WORDS:
        return 0.0
    weight = 0.4 + 0.1 * min(len(word), 10) + (0.8 if _CODE_LIKE.search(word) else 0.0)
    return weight / 2 if word.endswith(("ly", "ing", "ed")) else weight


def _follows_word(text: str, at: int) -> bool:
    return at > 1 and text[at - 1] == " " and (text[at - 2].isalnum() or text[at - 2] == ",")
