from support.sessions import pager  # noqa: F401
from support.states import checked_states  # noqa: F401
