import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.corpus import Corpus, Topics

FOUND = {
    "我昨天在北京大学图书馆借了三本书": ["图书馆", "北京", "大学图书", "借"],
    "来週の会議は渋谷のオフィスで行います": ["会議", "渋谷", "オフィス", "ｵﾌｨｽ"],
    "내일 서울에서 친구를 만납니다": ["서울", "친구", unicodedata.normalize("NFD", "서울")],
    "ฉันชอบกินข้าวผัดมาก": ["ข้าวผัด"],
    "ذَهَبْتُ إلى المَكْتَبَةِ أمس": ["المكتبة", "امس", "مكتبة"],
    "Мы купили новый Холодильник и ёлку": ["ХОЛОДИЛЬНИКА", "елка", "новая"],
    "मुझे किताबें पढ़ना पसंद है": ["किताब"],
    "Η ΟΔΟΣ είναι κλειστή": ["οδός"],
    "Un café à Zürich, Straße 9, Łódź, İzmir": ["CAFE", "zu\u0308rich", "STRASSE", "lodz", "izmir"],
    "run /srv/app/tools/release.sh now": ["tools/release.sh", "release.sh", r"tools\release.sh", "releases"],
    "write to ops@example.org": ["ops@example.org", "example.org"],
    "coverage fell to 37.5%": ["37.5%"],
    "the pre-commit hook": ["pre-commit", "hooked", '"pre-commit'],
    "computeInvoiceTotal(order)": ["invoice total", "COMPUTEINVOICETOTAL", "compute_invoice_total"],
    "class HTTPServerError": ["http server", "errors"],
    "用Python写脚本": ["python"],
    "shipped 🚀": ["🚀"],
    "It was The Who": ["the who"],
}
DECOYS = ["5 of 37 tools", "commit first, pre second", "org of ops, for example", "今天天气很好"]


@pytest.mark.parametrize(("text", "query"), [(text, query) for text, queries in FOUND.items() for query in queries])
def test_a_text_is_found_first(text, query):
    corpus = Corpus([*FOUND, *DECOYS]).update()
    assert corpus.texts[corpus.ids(query)[0] - 1] == text


@pytest.mark.parametrize("query", ["", " ", "'", '"', "%", "\ud83d", "\x00", "_", "\u0301", "*(["])
def test_a_query_without_words_finds_nothing(query):
    assert Corpus(FOUND, Topics()).update().search(query) == []


def test_function_words_alone_do_not_make_a_match():
    assert Corpus(["what is the time", "a zebra"]).update().ids("what is the zebra") == [2]


@pytest.mark.parametrize(
    "odd", ["<|endoftext|>", "a" * 10**6, " " * 10**6, "a." * 10**5, "字" * 10**5, "\ud83d"], ids=len
)
def test_odd_text_hides_nothing(odd):
    corpus = Corpus([f"{odd} needle", "hay"], Topics()).update()
    assert corpus.ids("needle") == corpus.ids(f"{odd} needle") == [1]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(), max_size=30))
def test_any_text_is_searched_alike_in_each_normal_form(text):
    corpus = Corpus([text, "other"]).update()
    assert corpus.ids(text) == corpus.ids(unicodedata.normalize("NFD", text))
