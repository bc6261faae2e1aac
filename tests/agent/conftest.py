from support.sessions import pager  # noqa: F401
