"""What the benchmark asks of a context manager."""

from dataclasses import dataclass

from pager.formats import DEFAULT_FORMAT, Format
from pager.formats.bill import Rates
from pager_bench.meter import Meter
from pager_bench.needs import Needs
from pager_bench.workloads import Message
from pager_retrieval import Embedder

CHEAP_READ = 0.025  # of the input price, on the models that discount a cached token most


@dataclass(frozen=True)
class Setting:
    """What a manager is given for one conversation."""

    budget: int
    meter: Meter
    future: list[Needs]  # of every turn; only the oracle may look
    embedder: Embedder | None = None
    rates: Rates = Rates()  # noqa: RUF009
    times: list[float | None] | None = None  # of the messages
    format: Format = DEFAULT_FORMAT  # any other is for ctxpager's own rows


class Manager:
    def __init__(self, setting: Setting) -> None:
        self.budget = setting.budget
        self.meter = setting.meter

    def fit(self, history: list[Message]) -> list[Message]:
        """The prompt for a history that continues the previous one. This call is timed."""
        raise NotImplementedError

    def rest(self) -> None:
        """Do the work that would overlap with the model's reply."""

    def search(self, query: str) -> list[str] | None:
        """The first five hits of the model's search tool, or None if it has none."""
        return None

    def close(self) -> None:
        """Release what the manager holds."""
