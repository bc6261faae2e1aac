"""The errors that ctxpager raises."""


class PagerError(Exception):
    """The base of every ctxpager error. Raised as itself for a wrong argument."""


class BudgetError(PagerError):
    """The system text and tools leave no room for the conversation."""


class MessageError(PagerError):
    """A message, or a file of messages, is malformed or past a limit."""


class StoreError(PagerError):
    """The store cannot be opened, read or written."""


def named(value: object) -> str:
    """A wrong argument, for an error's message. Unlike its `repr`, this is short and cannot fail."""
    if isinstance(value, str):
        return repr(value[:60])
    if isinstance(value, int) and value.bit_length() > 128:
        return "a number that long"
    return str(value) if value is None or isinstance(value, int | float) else type(value).__name__
