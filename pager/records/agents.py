"""What is particular to one agent, as data. Everything else about a history is recognised by its shape.

The entries cover Claude Code, Codex, opencode, Cline, Gemini CLI, pi, Hermes, OpenHands, SWE-agent and Trae.
"""

import re


def _any(*patterns: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), flags)


def _catalogue(heading: str) -> re.Pattern[str]:
    """A later list may hold only what is new, so it replaces just one that starts with the same entry."""
    return re.compile(rf"(?:{heading})(?:[^\n]*\n[\s#-]*(?P<name>\w[\w:-]*\w))?.*", re.DOTALL)


# --- In a message with the user's role

# Blocks that a harness puts before or after the user's words.
HARNESS_TAGS = (
    r"system[-_]reminder|environment_(?:context|details)|user_instructions|local-command-\w+|turn_aborted|skill"
    r"|task-notification|subagent_notification|ide_\w+|permissions instructions|collaboration_mode|bash-\w+"
    r"|user_shell_command|recommended_plugins|available-deferred-tools|[\w-]+-hook|hook_context|explicit_instructions"
    r"|session_context"
)
# Blocks that hold the user's own words, wherever a harness puts them.
USER_TAGS = r"task|feedback|answer|user[-_](?:message|query|request|input|feedback)|command-(?:message|args)"
# A text that starts like this is the harness's, to its end.
HARNESS_TEXT = _any(
    r"Tool loaded\.\Z",
    r"Base directory for this skill:",
    r"# AGENTS\.md instructions",
    r"Caveat: The messages below ",
    r"<command-name>",  # a command that the harness runs itself; one that prompts the model starts with its message
    r"\w+(?::\S+)? hook (?:feedback|additional context|success|blocking error|stopped)",
    r"Continue from where you left off\.\Z",
    r"\[(?:ERROR\] You did not use a tool|TASK RESUMPTION\]|SYSTEM(?: NOTE)?[:\]])",
    r"# (?:task_progress|TODO LIST UPDATE|Todo List)\b",
    r"Called the \w+ tool with the following input",
    r"This is the Gemini CLI\. We are setting up the context",
    r"Warning: apply_patch was requested",
)
INTERRUPTION = re.compile(r"\[Request interrupted by user[^\]]*\]\s*")
IDLE_NOTICE = re.compile(
    r"Tool loaded|<(?:local-command|command-name|ide_|recommended_plugins)|Caveat:|# task_progress|Called the"
)
RESUMPTION = re.compile(r"\[TASK RESUMPTION\]")  # the harness's text, which may quote the user
# Where the content of a file that the user has mentioned starts. It runs to the end of its text.
ATTACHMENT = _any(
    r"\n<(?:file|folder|url)_content \w+=",
    r"\A<path>[^\n]*</path>\n<type>",
    r"\A<file>\n\d+\|",
    r"\n--- Content from referenced files ---",
)
# What Cline puts before a tool's output. It quotes a command or a question, which may span lines.
RESULT_HEADER = re.compile(r"\[(?P<tool>[\w.-]+)(?: (?:for|in|to) (?:[^\n]*|'(?s:.*?)'))?\] Result:\s*")
# A text that starts like this is a tool's output, and so is the rest of its message.
OUTPUT_TEXT = _any(
    RESULT_HEADER.pattern,
    r"(?:OBSERVATION|Observation|EXECUTION RESULT of \[\w+\]|Tool (?:result|output)):",
    r"<(?:returncode|tool_response|tool_result|tool_output|function_results|observation)\b",
)

# --- In a call

# Arguments of a shell tool that make no difference to what the command does.
INCIDENTAL_ARGUMENT = re.compile(r"(?:description|justification|timeout\w*|yield_time_ms|max_output_tokens): ")
# A script that prints the declarations of deferred tools, which is how it loads them.
TOOL_LOOKUP = re.compile(r"\A(?!.*\btools[.\[]).*\bALL_TOOLS\b", re.DOTALL)

# --- In a message from another agent

LAST_REPORT = re.compile(r"Message Type: FINAL_ANSWER\n(?:[^\n]+\n)*?Sender: (\S+)")

# --- In a tool's result

# The user's words in a refusal, or in a message that arrived while the agent worked.
USER_IN_RESULT = _any(
    r"\AThe user doesn't want to [^\n]*?the user said:\s*(.+)",
    r"\A(?:Error: )?The user rejected [^\n]*?with the following feedback:\s*(.+)",
    r"\AThe user (?:(?:denied|approved) this operation|has provided feedback)[^<]*<feedback>\s*(.+?)\s*</feedback>",
    r"\ACommand is still running .*\nThe user provided the following feedback:"
    r"\s*<feedback>\s*(.+?)\s*</feedback>\Z",
    flags=re.DOTALL,
)
USER_IN_REMINDER = re.compile(
    r"The user sent (?:the following|a new) message[^\n]*:\s*(.+?)"
    r"(?:\n\n(?:Please|IMPORTANT)[^\n]*address[^\n]*)?\s*\Z",
    re.DOTALL,
)
REFUSAL = _any(
    r"(?:Error: )?The user (?:doesn't want to|rejected|denied)",
    r"\[Request interrupted",
    r"(?:exec command |patch )?rejected by user",
    r"user (?:rejected|cancelled) MCP tool call",
    r"Permission to use [^\n]* has been denied",
)
UNCHANGED = re.compile(r"\W*(?:file )?(?:is |has )?(?:unchanged|not changed|not been modified) since", re.IGNORECASE)
# The lines that a shell tool puts before a command's own output.
SHELL_HEADER = re.compile(
    r"(?:(?:Chunk ID:|Wall time|Original token count:|Exit code:? \d|(?:Process|Script) (?:exited|completed|running))"
    r"[^\n]*\n)+Output:\n+"
)
# The handle of work that goes on after the call has returned.
RUNNING = _any(
    r"running (?:in (?:the )?background )?with (?:\w+ )?ID:? ?([\w-]+)",
    r"[Aa]sync agent launched.{0,200}?agentId: ?([\w-]+)",
    r'\A\{\s*"(?:agent_id|task_name)": ?"([\w/-]+)"(?!.*"(?:completed|status)")',
    r'"wall_time_seconds": ?[\d.e-]+, ?"session_id": ?(\d+)',
    r"\A(?=.{0,300}\b(?:running|queued|pending|started|in.progress|submitted)\b)"
    r'.{0,300}?\b(?:job|run|task|process|session)[_ ]?id"?[:=]? ?"?([\w-]{2,})',
    flags=re.DOTALL | re.IGNORECASE,
)

# --- What stays in force until the harness says it anew: the topic, and the part of the text to keep

_OPENING = r"\A\W*(?:\w+ ){0,6}"  # a text that sets a mode names it in its first words
TOPICS = {
    "skill": re.compile(
        r'\A(?:Base directory for this skill: \S*?|<skill>\s*<name>|<skill name=")(?P<name>[^/\s<"]+)/?[\s<"].*',
        re.DOTALL,
    ),
    "skills used earlier": re.compile(r"\AThe following skills were invoked.*", re.DOTALL),
    "rules": re.compile(
        r"(?:\ACodebase and user instructions[^\n]*\s*)?"
        r"(?:Contents of|# AGENTS\.md instructions for|Instructions from:) (?P<name>\S*[^\s:]).*",
        re.DOTALL,
    ),
    "mode": _any(
        r"# Current Mode\n[^<]*",
        rf"{_OPENING}(?:[Pp]lan [Mm]ode|operational mode|collaboration_mode)\b.*",
        flags=re.DOTALL,
    ),
    "auto mode": re.compile(rf"{_OPENING}[Aa]uto [Mm]ode\b.*", re.DOTALL),
    "permissions": re.compile(r"\A<permissions instructions>.*", re.DOTALL),
    "environment": re.compile(r"\A<environment_context>.*", re.DOTALL),
    "date": re.compile(r"(?:The date has changed\. )?Today's date is[^\n.]*\.?"),
    "skills on offer": _catalogue("The following skills are available"),
    "tools on offer": _catalogue("The following deferred tools are|<available-deferred-tools>"),
    "agents on offer": _catalogue(r"\A(?:Available agent types|New agent types are now available)"),
    "servers' instructions": _catalogue(r"\A# MCP Server Instructions\s*The following"),
    "tools to load again": re.compile(r"\AThe following tools were loaded earlier.*", re.DOTALL),
    "surroundings": re.compile(r"\A# Environment\n.*", re.DOTALL),
    "change of surroundings": re.compile(r"\A# Environment update\n.*", re.DOTALL),
    "model": re.compile(r"\AYou are powered by the model.*", re.DOTALL),
    "attribution": re.compile(r"\AAttribution for git commits.*", re.DOTALL),
}
MODIFIED_FILE = re.compile(r"Note: (\S+) was modified, either by the user or by a linter")
RULES_FILE = re.compile(r"(?:\A|/)(?:(?:AGENTS|CLAUDE|GEMINI|SKILL)\.md|\.(?:cursor|cline|windsurf)rules)\Z")

# --- Tools, by their names in lower case without separators

QUESTION_TOOLS = re.compile(
    r".*(?:askuser|askhuman|askfollowup|userinput|humaninput).*|question|clarify|human|planmoderespond"
)
SKILL_TOOLS = re.compile(r"(?:load|use|activate|read|get)?skill(?:view)?")
MODE_TOOLS = re.compile(r"(?:enter|exit|switch)\w*mode|plan(?:enter|exit)")
DELEGATING_TOOLS = re.compile(r"task|agent|(?:wait|close|run|call|sub|spawn)agent|delegate\w*|taskoutput")
FINISHING_TOOLS = re.compile(r"attemptcompletion|taskdone|finish|finalanswer")
