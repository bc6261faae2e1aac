"""What every store does."""

import random

import numpy as np
import pytest

from pager_backends import BackendError, blocks, memory
from support.stores import END, EVERY_ID, put, random_vectors, rows_of


def test_rows_behave_like_a_sorted_dict(store, monkeypatch):
    monkeypatch.setattr(memory, "LEAF_ROWS", 4)
    chance = random.Random(1)
    models = {"a": {}, "b": {}, "c": {}}

    def key():
        return bytes(chance.choices(b"\0\1a\xff", k=chance.randint(1, 4)))

    for _ in range(60):
        space = chance.choice(list(models))
        model = models[space].copy()
        try:
            with store.write(space) as writer:
                for _ in range(25):
                    one, other, dice = key(), key(), chance.random()
                    inside = sorted(row for row in model.items() if one <= row[0] < other)
                    if dice < 0.6:
                        model[one] = chance.randbytes(chance.choice([0, 50, 1500, 5000]))
                        writer.put(one, model[one])
                    elif dice < 0.7:
                        model.pop(one, None)
                        writer.delete(one)
                    elif dice < 0.73:
                        model = {k: v for k, v in model.items() if not one <= k < other}
                        writer.clear(one, other)
                    elif dice < 0.85:
                        assert writer.get_many([one, other, one]) == [model.get(k) for k in (one, other, one)]
                    else:
                        reverse, limit = chance.random() < 0.5, chance.choice([None, 0, 1, 5])
                        expected = inside[:: -1 if reverse else 1][:limit]
                        assert writer.scan(one, other, reverse=reverse, limit=limit) == expected
                if chance.random() < 0.2:
                    raise InterruptedError
            models[space] = model
        except InterruptedError:
            pass
        assert list(rows_of(store, space).items()) == sorted(models[space].items())


def test_spaces(store):
    names = ["b", "", "a\0b", "a", "a%", "\ud800", "\ud83d\ude00", "😀", "'; --", "é" * 100_000, "é" * 100_000 + "x"]
    with store.write("never") as writer:
        writer.delete(b"k")
        writer.delete_vectors(None)
        assert (writer.get(b"k"), writer.scan(b"", END), writer.vectors(0, 5)[0]) == (None, [], [])
        assert writer.nearest(random_vectors(1, 3)[0], EVERY_ID, 5) == []
    for number, name in enumerate(names):
        put(store, name, {b"k": b"%d" % number})
    assert store.spaces() == names
    assert store.spaces("a") == ["a\0b", "a", "a%"]
    assert [rows_of(store, name) for name in names] == [{b"k": b"%d" % n} for n in range(len(names))]

    store.rename("b", "first")
    assert (store.spaces()[0], rows_of(store, "first"), rows_of(store, "b")) == ("first", {b"k": b"0"}, {})
    with pytest.raises(BackendError, match="already exists"):
        store.rename("first", "a")
    with pytest.raises(BackendError, match="no space"):
        store.rename("b", "c")

    with store.write(names[-1]) as writer:
        writer.add_vectors([1], random_vectors(1, 3))
    for name in (names[-1], "first", "never"):
        store.remove(name)
    put(store, "first", {b"new": b""})
    assert store.spaces() == [*names[1:-1], "first"]
    with store.read("first") as reader:
        assert (reader.scan(b"", END), reader.vectors(0, 5)[0]) == ([(b"new", b"")], [])


def test_sizes_of_keys_and_values(store):
    rows = {b"\xff" * 255: b"last", b"big": random.Random(0).randbytes(9 << 20)}
    rows |= {b"%d" % n: b"" for n in range(2500)}
    put(store, "s", rows)
    for key, value in [(b"", b""), (b"k" * 256, b""), ("k", b""), (b"k", "text")]:
        with pytest.raises(BackendError, match="bytes"):
            put(store, "s", {b"fine": b"", key: value})
    assert rows_of(store, "s") == rows
    with store.read("s") as reader:
        assert reader.get_many([b"", b"\xff" * 9000]) == [None, None]
        assert reader.scan(b"", b"\xff" * 9000, reverse=True, limit=1) == [(b"\xff" * 255, b"last")]


def test_misuse_is_refused(store):
    with store.write("s") as writer, pytest.raises(BackendError, match="nested"), store.write("s"):
        pass
    with pytest.raises(BackendError, match="ended"):
        writer.put(b"k", b"v")
    with store.read("s") as reader, pytest.raises(BackendError, match="cannot write"):
        reader.put(b"k", b"v")
    store.close()
    store.close()
    for call in (store.spaces, lambda: put(store, "s", {}), lambda: rows_of(store, "s")):
        with pytest.raises(BackendError, match="closed"):
            call()


def best(model, query, within, limit):
    scores = [(id, int(v.astype(int) @ query)) for id, v in model.items() if any(a <= id < b for a, b in within)]
    return sorted(scores, key=lambda pair: (-pair[1], pair[0]))[:limit]


def test_nearest_is_exact_through_appends_and_deletions(store, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 240)
    monkeypatch.setattr(blocks, "SMALL_BLOCK_BYTES", 50)
    monkeypatch.setattr(blocks, "GROUP_BLOCKS", 3)
    chance, model, last = random.Random(2), {}, -1
    for step in range(70):
        with store.write("s") as writer:
            ids = sorted(chance.sample(range(last + 1, last + 100), chance.choice([1, 1, 2, 3, 20, 45])))
            vectors = random_vectors(len(ids), 4, step) // 64  # few distinct scores, so many ties
            writer.add_vectors(ids, vectors)
            model.update(zip(ids, vectors, strict=True))
            last = ids[-1]
            if step % 4 == 3:
                doomed = [*chance.sample(sorted(model), len(model) // 8), *sorted(model)[-(step % 9) - 1 :], -1, 2**70]
                writer.delete_vectors(doomed)
                model = {id: vector for id, vector in model.items() if id not in doomed}
            edges = sorted(chance.choices(range(last + 50), k=6))
            query = random_vectors(1, 4, step)[0]
            for within in (EVERY_ID, list(zip(edges[::2], edges[1::2], strict=True)), [(0, 9), (9, 99)], []):
                limit = chance.choice([0, 1, 7, 10_000])
                assert writer.nearest(query, within, limit) == best(model, query, within, limit)
            found, rows = writer.vectors(edges[2], 30)
            assert found == [id for id in model if id >= edges[2]][:30]
            assert rows.tolist() == [model[id].tolist() for id in found]


@pytest.mark.parametrize("width", [1, 33, 384, 1024, 3073, 16_000])
def test_extreme_products_are_exact(store, width):
    vectors = np.full((40, width), -127, dtype=np.int8)
    vectors[:, -1], vectors[0] = np.arange(40), -128
    vectors[1], vectors[3:20] = 127, random_vectors(17, width)
    with store.write("s") as writer:
        writer.add_vectors(range(40), vectors)
        for query in vectors[:4]:
            assert writer.nearest(query, EVERY_ID, 40) == best(dict(enumerate(vectors)), query, EVERY_ID, 40)


def test_bad_vectors_are_refused_and_all_can_start_afresh(store):
    two = random_vectors(2, 4)
    with store.write("s") as writer:
        writer.add_vectors([5, 6], two)
        writer.add_vectors([], two[:0])
        for ids, vectors, cause in [
            ([6, 7], two, "rise"),
            ([9, 8], two, "rise"),
            ([7, 2**63], two, "between"),
            ([7], two, "rows"),
            ([7, 8], two.astype(float), "int8"),
            ([7, 8], random_vectors(2, 5), "4 dimensions"),
        ]:
            with pytest.raises(BackendError, match=cause):
                writer.add_vectors(ids, vectors)
        with pytest.raises(BackendError, match="query"):
            writer.nearest(two[0, :3], EVERY_ID, 1)
        assert writer.vectors(0, 9)[0] == [5, 6]
        writer.delete_vectors(None)
        writer.add_vectors([0], np.ones((1, 2), dtype=np.int8))
    with store.read("s") as reader:
        assert reader.nearest(np.array([3, 4], dtype=np.int8), EVERY_ID, 5) == [(0, 7)]
        assert reader.scan(b"", END) == []


def test_a_removal_can_depend_on_what_the_space_holds(store):
    put(store, "s", {b"age": b"young"})
    assert not store.remove("absent")
    assert not store.remove("s", lambda reader: reader.get(b"age") == b"old")
    assert rows_of(store, "s") == {b"age": b"young"}
    assert store.remove("s", lambda reader: reader.get(b"age") == b"young")
    assert store.spaces() == []
