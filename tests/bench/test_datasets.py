import gzip
import json

import pytest

from pager.errors import MessageError
from pager_bench.datasets import load
from pager_bench.validity import flaw
from pager_bench.workloads import Question

CHAT = [{"role": "user", "content": "I am Ann."}, {"role": "assistant", "content": "Hello, Ann."}]
ASKED = {"messages": CHAT, "questions": [{"question": "Who am I?", "answer": "Ann", "evidence": [0]}]}
LOCOMO = {
    "sample_id": "conv-1",
    "conversation": {
        "speaker_a": "Ann",
        "speaker_b": "Bo",
        "session_10_date_time": "9 May",
        "session_10": [
            {"speaker": "Bo", "dia_id": "D10:1", "text": "Look!", "img_url": ["u"], "blip_caption": "a cat"}
        ],
        "session_2_date_time": "8 May",
        "session_2": [
            {"speaker": "Ann", "dia_id": "D2:1", "text": "I moved in 2022."},
            {"speaker": "Bo", "dia_id": "D2:2", "text": "Nice."},
        ],
        "session_11_date_time": "a session without lines",
    },
    "qa": [
        {"question": "When?", "answer": 2022, "evidence": ["D2:1"], "category": 2},
        {"question": "Both?", "answer": "yes", "evidence": ["D2:02; D:10:1", "D"], "category": 1},
        {"question": "Trick?", "adversarial_answer": "no", "evidence": ["D2:1"], "category": 5},
        {"question": "Opinion?", "answer": "maybe", "evidence": [], "category": 3},
    ],
    "observation": {},
}
LONGMEMEVAL = {
    "question_id": "q1",
    "question_type": "knowledge-update",
    "question": "How many cats?",
    "answer": 3,
    "question_date": "2023/06/01 (Thu) 10:00",
    "haystack_session_ids": ["late", "early"],
    "haystack_dates": ["2023/05/30 (Tue) 09:00", "2023/05/20 (Sat) 09:00"],
    "haystack_sessions": [[{"role": "user", "content": "Three cats now.", "has_answer": True}, CHAT[1]], CHAT],
    "answer_session_ids": ["late"],
}


def saved(path, value):
    path.write_text(json.dumps(value))
    return path


def test_locomo(tmp_path):
    (chat,) = load(saved(tmp_path / "locomo10.json", [LOCOMO])).conversations
    assert chat.messages[1:] == [
        {"role": "user", "content": "(8 May) Ann: I moved in 2022."},
        {"role": "assistant", "content": "Bo: Nice."},
        {"role": "assistant", "content": "(9 May) Bo: Look! [photo: a cat]"},
    ]
    assert chat.questions == (Question("When?", "2022", (1,)), Question("Both?", "yes", (2, 3)))


def test_longmemeval(tmp_path):
    path = saved(tmp_path / "longmemeval_s", [LONGMEMEVAL, {**LONGMEMEVAL, "question_id": "q2_abs"}])
    answerable, abstention = load(path).conversations
    assert answerable.questions == (Question("How many cats?", "3", (3,)),)
    assert answerable.messages[3] == {"role": "user", "content": "(2023/05/30 (Tue) 09:00) Three cats now."}
    assert abstention.questions == ()


def test_a_folder_is_one_workload_however_its_files_were_saved(tmp_path, caplog):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps(ASKED).encode()))
    (tmp_path / "b.JSON").write_text(json.dumps(ASKED, indent=1), encoding="utf-16")
    (tmp_path / "inner/c.jsonl").write_text("\r\n".join(map(json.dumps, CHAT)), encoding="utf-8-sig")
    (tmp_path / "README.md").write_text("Not data.")
    (tmp_path / "._a.json").write_bytes(b"\0\5\26\7")
    saved(tmp_path / "index.json", {"version": 1})
    workload = load(tmp_path)
    assert len(caplog.messages) == 1
    assert caplog.messages[0].startswith(f"skipped {tmp_path / 'index.json'}: ")
    assert [chat.messages for chat in workload.conversations] == [CHAT] * 3
    assert [len(chat.questions) for chat in workload.conversations] == [1, 1, 0]
    assert workload.budget == 4_000


ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief."}],
    "messages": [
        {"role": "user", "content": "Go."},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "s"},
                *({"type": "tool_use", "id": id, "name": "ls", "input": {}} for id in "ab"),
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": id} for id in "ab"]},
        {"role": "assistant", "content": "Done."},
    ],
}
RESPONSES = {
    "instructions": "Be brief.",
    "input": [
        {"role": "user", "content": "Go."},
        {"type": "reasoning", "summary": [], "encrypted_content": "e"},
        *({"type": "function_call", "call_id": id, "name": "ls", "arguments": "{}"} for id in "ab"),
        *({"type": "function_call_output", "call_id": id, "output": id} for id in "ab"),
        {"role": "assistant", "content": "Done."},
    ],
}


@pytest.mark.parametrize("recording", [ANTHROPIC, RESPONSES])
def test_other_formats_become_valid_chat_messages(tmp_path, recording):
    workload = load(saved(tmp_path / "run.json", recording))
    messages = workload.conversations[0].messages
    assert [message["content"] for message in messages] == ["Be brief.", "Go.", None, "a", "b", "Done."]
    assert flaw(messages) is None
    assert workload.budget == 32_000


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ({**ASKED, "questions": [{"question": "?", "evidence": [2]}]}, "question 1: evidence must list"),
        ({**ASKED, "questions": [{"question": "?", "evidence": [-1]}]}, "question 1: evidence must list"),
        ({**ASKED, "questions": [{"evidence": [0]}]}, "missing required field `question`"),
        ({**ASKED, "messages": [{"content": "no role"}]}, "role"),
        ([{"qa": []}], "missing required field `conversation`"),
        ([{**LONGMEMEVAL, "haystack_dates": []}], "differ in length"),
        (CHAT[:1], "no conversation with a reply"),
        ([], "no messages"),
    ],
)
def test_bad_files_are_named_with_their_fault(tmp_path, value, problem):
    with pytest.raises(MessageError, match=rf"bad\.json: .*{problem}"):
        load(saved(tmp_path / "bad.json", value))
