"""Fit the default policy's model: `python -m pager_bench.fit_policy TRANSCRIPT... -o pager/paging/reuse.json`.

Each transcript is cut at many points. At each, an old line or name is labelled with how soon a tool call uses it,
provided that nothing else has shown it again by then: only that is a fault which keeping it would have saved.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from pager import Pager, transcripts
from pager.paging.policies.reuse import Floats, Items, Reuse
from pager.records.message import Page

KINDS = ("lines", "names", "passages")
HORIZON = 256_000  # tokens that the policy sees at a budget of 32,000
TAIL = 2_500  # tokens that an eviction keeps anyway
STRIDE = 4_000  # tokens between cuts
FADING = 20_000  # tokens over which a later use loses its worth
SHARING = 0.8  # at 1, the lines that a step repeats would share one use; at 0, each would count whole
UNUSED_SHARE = 0.03  # of the items that are not used again, this many are sampled


class Sample(NamedTuple):
    features: Floats
    uses: Floats
    weights: Floats
    names: tuple[str, ...] = ()  # of the features


def pages_of(path: str) -> Iterator[list[Page]]:
    for transcript in transcripts.read(path):
        with Pager(":memory:", embedder=None) as pager:
            session = pager.session("fit", format=transcript.format)
            session.store(transcript.messages)
            yield [page for page in session._log.pages(1, 2**40) if page.quotable]


def samples(pages: Sequence[Page], random: np.random.Generator) -> Iterator[list[Sample]]:
    """One sample of each of KINDS at each cut."""
    whole = Reuse(pages)
    ends, messages = np.cumsum(whole.tokens), np.array([page.message for page in pages])
    worths = {k: _worth(whole.items(k), whole.replaced if k == "passages" else whole.call, messages) for k in KINDS}
    turns = np.array([i for i in range(1, len(pages)) if pages[i - 1].kind == "result" != pages[i].kind], np.int64)
    cuts = np.searchsorted(ends[turns], np.arange(4 * STRIDE, ends[-1] - STRIDE, STRIDE))
    for cut in turns[np.unique(cuts[cuts < len(turns)])].tolist():
        first = int(np.searchsorted(ends, ends[cut] - HORIZON))
        seen = Reuse(pages[first:cut])
        old = ends[first:cut] < ends[cut - 1] - TAIL
        nearness = np.exp(-np.maximum(ends - ends[cut], 0) / FADING)
        uses = {kind: _next_use(whole.items(kind), worths[kind], cut, nearness) for kind in KINDS}
        yield [_sample(seen, whole, kind, old, uses[kind], random) for kind in KINDS]


def _worth(items: Items, is_call: Floats, message: Floats) -> Floats:
    """For each occurrence in a call, its share of what that message repeats."""
    first = np.full(len(items.keys), len(items.item))
    np.minimum.at(first, items.item, np.arange(len(items.item)))
    messages = message[items.page].astype(np.int64)
    repeats = (is_call[items.page] > 0) & (messages[first[items.item]] < messages)
    shares: Floats = repeats / np.maximum(np.bincount(messages, repeats)[messages], 1) ** SHARING
    return shares


def _next_use(items: Items, worth: Floats, cut: int, nearness: Floats) -> Floats:
    following = np.full(len(items.keys), len(items.item))
    later = np.arange(items.starts[cut], len(items.item))
    np.minimum.at(following, items.item[later], later)
    uses: Floats = np.append(worth * nearness[items.page], 0)[following]
    return uses


def _sample(seen: Reuse, whole: Reuse, kind: str, old: Floats, uses: Floats, random: np.random.Generator) -> Sample:
    items = seen.items(kind)
    order = np.argsort(items.last)  # keys are hashes, so their own order would differ from run to run
    order = order[old[items.page[items.last[order]]]]
    uses = uses[np.searchsorted(whole.items(kind).keys, items.keys[order])]
    used = uses > 0.002
    taken = used | (random.random(len(order)) < UNUSED_SHARE)
    features = {name: values[order[taken]] for name, values in seen.item_features(kind).items()}
    features |= {name: values[items.page[items.last[order[taken]]]] for name, values in seen.page_features.items()}
    weights = np.where(used[taken], 1, 1 / UNUSED_SHARE)
    return Sample(np.array([*features.values()], np.float32).T, uses[taken], weights, tuple(features))


def fit(sample: Sample, ridge: float = 0.05) -> Floats:
    """Poisson regression by Newton's method. Returns the intercept, then a weight for each feature."""
    mean, spread = sample.features.mean(0), sample.features.std(0) + 1e-3
    inputs = np.column_stack([np.ones(len(sample.uses)), (sample.features - mean) / spread])
    total = sample.uses @ sample.weights
    penalty = np.diag([0, *[ridge * total] * len(mean)])
    weights = np.append(np.log(total / sample.weights.sum()), np.zeros(len(mean)))
    for _ in range(40):
        rates = np.exp(inputs @ weights) * sample.weights
        slope = inputs.T @ (rates - sample.uses * sample.weights) + penalty @ weights
        step = np.linalg.solve((inputs.T * rates) @ inputs + penalty, slope)
        weights -= step / max(1, np.abs(inputs @ step).max() / 3)  # full steps overshoot while the fit is poor
    return np.append(weights[0] - mean @ (weights[1:] / spread), weights[1:] / spread)


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True)
def main(files: tuple[str, ...], output: Path) -> None:
    random = np.random.default_rng(0)
    cuts = [cut for file in files for pages in pages_of(file) for cut in samples(pages, random)]
    if not cuts:
        raise click.ClickException(f"no transcript has the {5 * STRIDE:,} tokens that a first cut needs")
    model = {}
    for kind, parts in zip(KINDS, zip(*cuts, strict=True), strict=True):
        features, uses, weights, names = zip(*parts, strict=True)
        fitted = fit(Sample(np.concatenate(features), np.concatenate(uses), np.concatenate(weights)))
        model[kind] = dict(zip(("intercept", *names[0]), np.round(fitted, 3).tolist(), strict=True))
    output.write_text(json.dumps(model, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
