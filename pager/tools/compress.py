"""The tools with which an agent replaces finished work with its own summary."""

from pager.engine import placeholders
from pager.engine.engine import Engine
from pager.engine.inspection import outline
from pager.engine.selection import addressed, messages_of, own_pages
from pager.errors import PagerError
from pager.quoting import notice
from pager.tools.tool import Arguments, argument, tool

_REASON = "asked for by the agent"


@tool("List what your context holds and what is paged out, with page ids, sizes and your placeholders.")
def context_outline(engine: Engine, arguments: Arguments) -> str:
    return engine.transact(lambda: outline(engine.log, engine.answer_room())) or notice("the conversation is empty")


@tool(
    "Free room in your context: replace finished work with your own summary of it. Whole messages go, with their "
    "calls or results, and the originals can still be read. A range may hold earlier placeholders.",
    pages=argument("A range or a list, such as p3-p40 or p7, p12-p15."),
    summary=argument("All that you will still need: findings, decisions, exact names and the user's rules."),
    required=("pages", "summary"),
)
def context_compress(engine: Engine, arguments: Arguments) -> str:
    if not arguments.get("pages"):
        raise PagerError("give `pages`, such as p3-p40; context_outline lists them")
    named = addressed(arguments["pages"])

    def compress() -> str:
        messages = messages_of(engine.log, own_pages(engine, named))
        made = placeholders.compress(engine, arguments.get("summary") or "", messages, len(named.spans) == 1, _REASON)
        if made.tokens_summary >= made.tokens_removed:
            raise PagerError(
                f"the summary takes {made.tokens_summary:,} tokens and would replace only {made.tokens_removed:,}; "
                "the task and the latest request always stay"
            )
        return notice(made.receipt)

    return engine.transact(compress)


@tool(
    "Undo one context_compress, so that its messages come back.",
    placeholder=argument("Its number.", "integer"),
    required=("placeholder",),
)
def context_expand(engine: Engine, arguments: Arguments) -> str:
    id = arguments.get("placeholder")
    id = int(id) if isinstance(id, str) and id.isdecimal() and len(id) < 12 else id
    engine.run(placeholders.deactivate, id, _REASON)
    return notice(f"placeholder {id} is undone; its messages are back in your context as far as there is room")
