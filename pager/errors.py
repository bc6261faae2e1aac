"""The errors that ctxpager raises."""


class PagerError(Exception):
    """The base of every ctxpager error. Raised as itself for a wrong argument."""


class BudgetError(PagerError):
    """The system text and tools leave no room for the conversation."""


class MessageError(PagerError):
    """A message, or a file of messages, is malformed or past a limit."""


class StoreError(PagerError):
    """The store cannot be opened, read or written."""
