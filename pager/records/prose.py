"""Which text is worth a vector. Code, logs and listings are found well by their words, and fill an agent's run."""

import re

from pager.records.message import Page

DOCUMENT = re.compile(r"\.(?:txt|md|html?|csv|tsv|eml|pdf|docx?|xlsx?|json)\Z")  # a file that is read for what it says

_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
_MARKS = "\u0300-\u036f\u0900-\u0dff"  # accents and vowel signs, which \w leaves out
_WORD = rf"(?:[^\W\d_]|[{_MARKS}'’-])++"
_SENTENCE = re.compile(rf"(?<![\w{_MARKS}'’-])(?:(?:{_WORD}|\d[\d.,:]*+)[,.;:!?]? ){{5,}}+\S*|{_UNSPACED}{{8,}}+")
_MARKUP = re.compile(r'": ?["{\[]|</\w')  # of JSON or HTML, which would blur the meaning
# The shares of a page that must be sentences.
_OF_PROSE, _OF_A_SOURCE_FILE, _AMID_MARKUP = 0.35, 0.6, 0.1


def prose_of(page: Page) -> str:
    """All of what people and the model say, and of a tool's prose. Amid markup or data, the sentences alone."""
    if page.kind in ("user", "assistant", "document", "compaction"):
        return page.text
    if page.kind == "thinking":  # no fault brings it back
        return ""
    sentences = [found for found in _SENTENCE.findall(page.text) if sum(map(str.isalpha, found)) > len(found) / 2]
    share = sum(map(len, sentences)) / (len(page.text) or 1)
    name = page.call.file.rpartition("/")[2] if page.call else ""
    if "." in name and not DOCUMENT.search(name):
        return page.text if share >= _OF_A_SOURCE_FILE else ""
    if share >= _OF_PROSE and not _MARKUP.search(page.text):
        return page.text
    return "\n".join(sentences) if share >= _AMID_MARKUP else ""
