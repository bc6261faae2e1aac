"""CliffCompaction's engine, without its proxy, and with its default settings."""

from cliffcompaction.config import Config
from cliffcompaction.dialects import openai_chat
from cliffcompaction.engine import Engine

from pager_bench.managers.base import Manager, Setting
from pager_bench.workloads import Message


class Cliff(Manager):
    """It estimates tokens from characters and takes no counter, so its prompts can be over budget."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.engine = Engine(Config(threshold_tokens=setting.budget))

    def fit(self, history: list[Message]) -> list[Message]:
        request = self.engine.prepare({"messages": history}, openai_chat.DIALECT)
        return list(request.outgoing_body()["messages"])
