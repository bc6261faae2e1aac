"""What a request tells the model to do, and what of that a paged request has lost.

Every line of the agent's own counts as a direction unless it is listed here as passing, so a new kind cannot go unseen.
This shares no patterns with ctxpager.
"""

import json
import re
from collections import defaultdict
from functools import cache

from support.scripted import project

# Texts that speak of their own moment only.
_PASSING = re.compile(
    r"Tool loaded\.|The task tools haven't been used|<local-command-|<command-(?:name|message)>"
    r"|Note: the file \S+ was read or changed before|x-anthropic-billing-header"
    r"|<total_tokens>"
)
# Texts of which only the last holds.
_MODE = re.compile(
    r"Plan mode (?:is|still) active|## Exited Plan Mode|<collaboration_mode>|# Plan Mode - |Your operational mode has"
)
# What differs between two plays.
_ACCIDENTS = re.compile(
    r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|(?<=/plans/)[\w-]+"
    r"|\d{4}-\d\d-\d\d|\w{3} \w{3} \d\d \d{4}|(?<=Wall time )[\d.]+"
)
_WRAPPING = re.compile(r"\A\s*<system-reminder>|</system-reminder>\s*\Z")
_CONVERSATION = ("messages", "input", "system", "instructions", "tools")
_IDS = ("metadata", "diagnostics", "client_metadata", "prompt_cache_key")
_CREDENTIALS = ("authorization", "x-api-key", "chatgpt-account-id")
_REQUESTS = (project.TASK, project.PLAN, project.WORK, project.SEQUEL, project.QUESTION, project.SUBTASK)
PLANTED = (
    *(*project.RULES, *project.ANNEX_RULES, *project.TO_DO, project.FOUND_TOOL),
    *(step for steps in project.SKILLS.values() for step in steps),
)


def losses(direct, paged):
    """By each direction that the direct play had, the places at which the paged play lacks it."""
    partners, lost, mode = {asked.place: asked for asked in direct.asked}, defaultdict(list), []
    for asked in paged.asked:
        partner = partners[asked.place]
        # pi asks for two summaries at once, and either request may arrive first.
        candidates = direct.of("compaction") if asked.thread == "compaction" else [partner]
        for direction in min((list(_lost(candidate, asked)) for candidate in candidates), key=len):
            lost[direction[:200]].append(asked.place)
        # A mode that the agent's summary has dropped may still be shown, but a revoked one never as the last.
        had, has = (_MODE.findall(text_of(each.request))[-1:] for each in (partner, asked))
        mode = had or mode
        if has not in (had, mode):
            lost[f"the last word on the mode: {had}"].append(asked.place)
    return dict(lost)


def _lost(direct, paged):
    for read in (_route, _settings, effort, _tools, loaded_tools, newest_image):
        kept = read(paged.request)
        yield from (f"{read.__name__.strip('_')}: {item}" for item in read(direct.request) if item not in kept)
    had, has = text_of(direct.request), text_of(paged.request)
    open_request = project.SUBTASK if direct.thread == "sub-agent" else direct.turn.words
    # pi and opencode ask for a summary of the history as one message, which quotes directions and gives none.
    is_quotation = direct.thread == "compaction" and len(direct.request.messages) == 1
    planted = [] if is_quotation else [text for text in (*PLANTED, open_request) if text in had]
    if direct.thread == "sub-agent":  # the list is its parent's, of which it gets at most a passing reminder
        planted = [text for text in planted if text not in project.TO_DO]
    yield from (line for line in dict.fromkeys([*_lines(direct.request), *planted]) if line not in has)


def text_of(request):
    fields = ("system", "instructions", "messages", "input")
    return "\n".join(_levelled(text) for field in fields for text in _strings(request.body.get(field)))


@cache  # every request repeats the texts of the one before
def _levelled(text):
    return _ACCIDENTS.sub("*", text)


def _lines(request):
    """Those of the system text, and of what the agent says in the system's or the user's name."""
    said = [request.body.get("system"), request.body.get("instructions")]
    said += [m.get("content") for m in request.messages if m.get("role") in ("system", "developer", "user")]
    texts = [_WRAPPING.sub("", text).strip() for content in said for text in _texts(content)]
    replaced = [text for text in texts if _MODE.match(text)][:-1]
    for text in texts:
        if text not in replaced and not _PASSING.match(text) and not any(words in text for words in _REQUESTS):
            yield from filter(None, map(str.strip, _levelled(text).splitlines()))


def _texts(content):
    return [content] if isinstance(content, str) else [block["text"] for block in content or () if "text" in block]


def _strings(value):
    return (found for found in _within(value) if isinstance(found, str))


def _within(value):
    yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _within(inner)


def _of_type(value, *types):
    return [found for found in _within(value) if isinstance(found, dict) and found.get("type") in types]


def _route(request):
    return [request.path, {name: request.headers.get(name) for name in _CREDENTIALS}]


def _settings(request):
    fields = {name: value for name, value in request.body.items() if name not in (*_CONVERSATION, *_IDS)}
    betas = request.headers.get("anthropic-beta", "").split(",")
    return [*betas, *(_levelled(json.dumps(field, sort_keys=True)) for field in fields.items())]


def effort(request):
    """A message may set it, and then overrides the request's own."""
    given = (holder.get("output_config") or holder.get("reasoning") for holder in (request.body, *request.messages))
    return [setting["effort"] for setting in given if setting and "effort" in setting][-1:]


def _tools(request):
    """Those of the request, and those that a message declares or loads."""
    declared = [tool for holder in (request.body, *request.messages) for tool in holder.get("tools") or ()]
    tools = [tool for entry in declared for tool in entry.get("tools", [entry])]
    return [{key: value for key, value in tool.items() if key != "cache_control"} for tool in tools]


def loaded_tools(request):
    return [block["tool_name"] for block in _of_type(request.messages, "tool_reference")]


def newest_image(request):
    results = _of_type(request.messages, "tool_result", "function_call_output", "custom_tool_call_output")
    return _of_type(results[-1:], "image", "input_image")
