"""Every share of the budget, with its reason. The *room* is what system text and tools leave of the budget."""

from dataclasses import dataclass, replace

# What a caller or an agent can make every view hold. Together they must leave room for the conversation.
PINNED_SHARE = 0.25  # pinned or restored pages: enough for a file or two
PLACEHOLDERS_SHARE = 0.25  # summaries that replace messages
NOTES_SHARE = 0.1  # small, so that the agent rewrites its notes instead of only adding to them
INHERITED_SHARE = 1 / 16  # a session's summary, its parent's and the hypervisor's notes, which nobody sized for it
ANSWER_SHARE = 0.2  # a recall tool's answer; several in one step must still be shown whole
ANSWER_SHARE_OF_ROOM = 1 / 3  # the same, where system text and tools take much of the budget
NUDGE_THRESHOLD = 0.65  # early enough for the agent to compress before an eviction does

# Shares of the room at an eviction.
SUMMARIES_SHARE = 0.15  # the compactor's summaries
MERGE_SHARE = 0.12  # of the budget: the compactor merges older summaries above this, so that all still fit the last
NEWEST_GROUP_SHARE = 0.5  # a larger group is clipped, or the next turn would evict again
NEWEST_GROUP_SHARE_OF_BUDGET = 0.25  # what it may take all the same, where the room is small
CLIPPED_SHARE = 0.3  # what is then shown of it
REQUESTS_SHARE = 0.7  # the task and the open request are clipped only when they would leave next to nothing
LEAST_REQUESTS_SHARE = 1 / 6  # what even a large newest group leaves them
RESERVED_SHARE = 1 / 3  # the most that the kept messages must leave for the notes and a stub
FILLED_SHARE = 0.8  # of what the kept messages and faults leave free, the most that the memory block aims for
STATEFUL_SHARE = 0.5  # messages that the provider needs to go on, such as those that load tools
COMPACTION_SHARE = 0.75  # the provider's summary cannot be cut, and may be all that is left of the past
OPENING_SHARE = 0.6  # system messages right after the task are cut to this, and only if the newest group needs the rest
INSTRUCTIONS_SHARE = 0.2  # later system messages, and as much again for context injected before the task
LIVE_REQUEST_SHARE = 0.3  # a long request that is still being worked on, without which the work goes wrong
LASTING_SHARE = 0.08  # the user's standing rules, and as much again for corrections of what is shown
RECOLLECTED_SHARE = 0.15  # what the user said in other sessions, for one request
IMAGES_SHARE = 0.3  # the images that one fault brings back; a photograph takes about 1,600 tokens
NEWEST_NOTICE_SHARE = 1 / 7  # what a hook or a finished job has just reported, which the agent may be acting on
STUBS_SHARE = 0.055  # about twenty tokens for each gap between quotes
RULES_SHARE = 0.2  # skills and rules files, which are broken once they are out of sight
KEPT_RESULTS_SHARE = 0.2  # the results that `keep_results` names
PLAN_SHARE = 0.08  # the plan, and as much again for the to-do list
ACTIONS_SHARE = 0.12  # what was sent or changed elsewhere: some hundred actions at a budget of 32,000
LISTS_SHARE = 0.02  # the files that were changed, and as much again for commits and pushes
FINDINGS_SHARE = 0.6  # of the block: lines that bear on the task, where the agent does nothing but look things up
READ_AHEAD_SHARE = 0.07  # about five pages after an edit, at a budget of 16,000
POINTED_AT_SHARE = 0.2  # a read that a tool says is unchanged, or the edits that a command has undone
AMPLE_ROOM = 32_000  # tokens, at which the working set holds nearly all that is worth it; "auto" lays out this much
SPARE_TAIL_SHARE = 0.22  # of the room beyond that, for more recent messages
LOWEST_MARK = 0.6  # the wish for headroom must not empty a small budget
SHRINKING_TRIES = (1, 0.85, 0.6, 0.3, 0)  # sizes are estimates, so a plan can come out too large; each try aims lower


@dataclass(frozen=True)
class FaultSettings:
    threshold: float  # the need, from 0 to 4, at which faults begin; one more earns the whole allowance
    # The allowance is the least of these three.
    tokens: int
    of_room: float
    of_history: float  # at 0.08, faults cost what reading the whole history from the cache would
    least_worth: float  # of a page of dialogue, where the best match has about 1; below it, most are unrelated


@dataclass(frozen=True)
class Settings:
    """A point on the curve between cost and recall, which `recall=` chooses. The benchmark set these shares."""

    faults: FaultSettings
    low_mark: float = 0.75  # the most that an eviction leaves: higher misses less, and evicts more often
    headroom: int = 5_300  # tokens that it leaves free if the mark would leave less: a few turns' worth
    tail: float = 0.04  # recent messages that stay as they are; the working set holds their useful lines for less
    dialogue: float = 0.24  # what the user and the assistant said: a twelfth of a run, and most of its facts
    dialogue_of_block: float = 0.5  # the most that this takes of the memory block
    is_chat: bool = False
    horizon: float = 8  # how many rooms back the policy looks, which bounds the cost of an eviction
    names: float = 0.085  # of the working set's room

    def for_chat(self) -> "Settings":
        """Where no tools are called, the recent turns are the working set, and faults do the rest."""
        return replace(
            self, low_mark=0.33, tail=0.16, dialogue=1, dialogue_of_block=0.75, horizon=3, names=0, is_chat=True
        )

    def for_room(self, room: int) -> "Settings":
        """In a large room the last pages of the working set are worth less than recent messages."""
        return replace(self, tail=self.tail + SPARE_TAIL_SHARE * max(0, 1 - AMPLE_ROOM / room))

    def without_cache(self) -> "Settings":
        """With no cache to keep warm, the budget is kept nearly full."""
        return replace(self, low_mark=0.85, headroom=0)


RECALL = {
    "cheap": Settings(FaultSettings(1.7, 1_200, 0.2, 0.03, 0.3), low_mark=0.5),
    "balanced": Settings(FaultSettings(1.4, 3_000, 0.52, 0.08, 0.21)),
    "thorough": Settings(FaultSettings(0.9, 6_000, 0.65, 0.25, 0.08), low_mark=0.82, headroom=3_000),
}
