from support.scripted import project
from support.scripted.agent import CLAUDE_TOKEN, FAR_OFF, KEY, Agent
from support.scripted.stage import Turn
from support.upstream import Call


class ClaudeCode(Agent):
    program = "claude"
    side_words = "Perform a web search"
    rules_file = "CLAUDE.md"
    skills_folder = ".claude/skills"

    @property
    def thinking(self):
        """The stand-in binds it to the prompt, as the default model does and older ones do not."""
        return None if self.model else "So far, so good."

    def settings(self, server):
        login = {"accessToken": CLAUDE_TOKEN, "refreshToken": "none", "expiresAt": FAR_OFF * 1000}
        login |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}
        return {
            ".claude/settings.json": {"permissions": {"allow": ["WebSearch"]}},
            **({".claude/.credentials.json": {"claudeAiOauth": login}} if self.subscribes else {}),
        }

    def variables(self, server):
        return {
            "ANTHROPIC_BASE_URL": server.url,
            # These two are what `run` sets for Anthropic's own API.
            "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1",
            "CLAUDE_CODE_TETHER_LIVE": "0",
            "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
            **({} if self.subscribes else {"ANTHROPIC_API_KEY": KEY}),
        }

    def thread_of(self, request):
        if "Read" not in request.tool_names:
            return "side"
        if "Respond with TEXT ONLY" in str(request.messages[-2:]):
            return "compaction"
        return "sub-agent" if "x-claude-code-agent-id" in request.headers else "main"

    def summary(self, request):
        return f"<summary>{project.SUMMARY}</summary>"

    def turns(self, folder, ledgers):
        def read(*paths):
            return [Call("Read", {"file_path": str(folder / path)}) for path in paths]

        def resume(words, mode="manual"):
            return [*start, "--continue", "--effort", "high", "--permission-mode", mode, words]

        start = ["--print", *(["--model", self.model] if self.model else [])]
        delegation = {"description": "Count crates", "prompt": project.SUBTASK, "run_in_background": False}
        opening = [
            Call("Skill", {"skill": "audit"}),
            Call("ToolSearch", {"query": "select:WebSearch,TaskCreate,TaskUpdate"}),
            *(Call("TaskCreate", {"subject": item, "description": "Before Friday."}) for item in project.TO_DO),
            Call("TaskUpdate", {"taskId": "1", "status": "in_progress"}),
            Call("WebSearch", {"query": project.QUERY}),
            *read("chart.png", "annex/crates.txt"),
            Call("Agent", delegation),
        ]
        first = [*start, "--effort", "low", "--permission-mode", "manual", project.TASK]
        shows = (*project.TO_DO, *project.ANNEX_RULES, "tool_reference")
        planning = (*project.SKILLS["rounding"], "Plan mode is active")
        return [
            Turn("task", project.TASK, first, opening + read(*ledgers()), read(*ledgers()), shows),
            Turn("plan", project.PLAN, resume(f"/rounding {project.PLAN}", "plan"), read(*ledgers()), shows=planning),
            Turn("work", project.WORK, resume(project.WORK), read(*ledgers())),
            Turn("compaction", "", resume("/compact")),
            Turn("sequel", project.SEQUEL, resume(project.SEQUEL), read(*ledgers())),
            Turn("question", project.QUESTION, resume(project.QUESTION), read(*ledgers())),
        ]
