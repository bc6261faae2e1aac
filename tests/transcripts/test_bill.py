import pytest

from pager.formats.bill import Bill, Rates


def letters(message):
    content = message.get("content", message.get("output"))
    return len(content) if isinstance(content, str) else sum(len(block["text"]) for block in content)


def user(*texts, role="user"):
    return {"role": role, "content": [{"type": "text", "text": text} for text in texts]}


def test_a_growing_history_pays_to_write_only_what_is_new():
    bill = Bill(letters)
    history = [user("a" * 100), user("b" * 20)]
    assert bill.add(history[:1], fixed=10) == (110, 0, 137.5, False)
    assert bill.add(history, fixed=10) == (130, 110, 36.0, False)
    assert (bill.cost, bill.tokens, bill.largest, bill.cache_hits) == (173.5, 240, 130, 110 / 240)


def test_a_window_that_slides_keeps_only_the_fixed_part():
    bill = Bill(letters, Rates(read=0.5, write=2))
    bill.add([user("a" * 50), user("b" * 50)], fixed=10)
    assert bill.add([user("b" * 50), user("c" * 50)], fixed=10) == (110, 10, 205, True)


def test_a_caller_may_go_on_appending_to_the_same_list():
    bill, history = Bill(letters), [user("aa")]
    bill.add(history)
    history.append(user("bbb"))
    assert bill.add(history)[:2] == (5, 2)


@pytest.mark.parametrize(
    ("before", "after", "cached"),
    [
        (user("task", "old memory"), user("task", "new memory"), 4),
        ({"role": "user", "content": "task"}, user("task", "memory"), 4),
        (user("task one"), user("task two"), 0),
        (user("task", "x"), user("task", "y", role="assistant"), 0),
        ({"output": "task"}, {"output": [{"type": "input_text", "text": t} for t in ("task", "more")]}, 4),
    ],
)
def test_the_first_message_that_differs_shares_its_leading_blocks(before, after, cached):
    bill = Bill(letters)
    bill.add([before, user("tail")])
    assert bill.add([after, user("tail")]).cached == cached


def test_moving_a_cache_marker_changes_nothing():
    marked = {"role": "user", "content": [{"type": "text", "text": "task", "cache_control": {"type": "ephemeral"}}]}
    bill = Bill(letters)
    bill.add([marked])
    charge = bill.add([{"role": "user", "content": "task"}, user("next")])
    assert (charge.cached, charge.rewritten) == (4, False)
