from support.scripted import project
from support.scripted.agent import KEY, Agent
from support.scripted.stage import Turn
from support.upstream import Call


class Opencode(Agent):
    """It has no deferred tools, and its subscription login has a fixed address, which no stand-in can take."""

    program = "opencode"

    def base_url(self, server):
        return server.base_url

    def settings(self, server):
        model = f"anthropic/{self.model or 'claude-sonnet-4-6'}"
        return {
            ".config/opencode/opencode.json": {"model": model, "snapshot": False, "share": "disabled"},
            # It would otherwise try to fetch ripgrep, with which it lists a skill's files, and a package for plugins.
            ".cache/opencode/bin/rg": "#!/bin/sh\n",
            ".config/opencode/node_modules/.keep": "",
            ".config/opencode/package-lock.json": {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}},
        }

    def variables(self, server):
        return {"ANTHROPIC_BASE_URL": server.base_url, "ANTHROPIC_API_KEY": KEY}

    def thread_of(self, request):
        if "read" not in request.tool_names:
            return "compaction" if "summarization agent" in str(request.body["system"]) else "side"
        return "sub-agent" if "x-parent-session-id" in request.headers else "main"

    def turns(self, folder, ledgers):
        def read(*paths):
            return [Call("read", {"filePath": str(folder / path)}) for path in paths]

        def resume(words, mode="build"):
            return ["run", "--continue", "--variant", "high", "--agent", mode, *words.split()]

        def compact(lines, first):
            session = first.headers["x-session-id"]
            lines.call("initialize", protocolVersion=1)
            lines.call("session/load", sessionId=session, cwd=str(folder), mcpServers=[])
            lines.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "/compact"}])

        states = zip(project.TO_DO, ("in_progress", "pending", "pending"), strict=True)
        opening = [
            Call("skill", {"name": "audit"}),
            Call("todowrite", {"todos": [{"content": i, "status": state, "priority": "high"} for i, state in states]}),
            *read("chart.png", "annex/crates.txt"),
            Call("task", {"description": "Count crates", "prompt": project.SUBTASK, "subagent_type": "general"}),
        ]
        first = ["run", "--variant", "low", *project.TASK.split()]
        shows = (*project.TO_DO, *project.ANNEX_RULES)
        return [
            Turn("task", project.TASK, first, opening + read(*ledgers()), read(*ledgers()), shows),
            Turn("plan", project.PLAN, resume(project.PLAN, "plan"), read(*ledgers()), shows=("Plan mode ACTIVE",)),
            Turn("work", project.WORK, resume(project.WORK), read(*ledgers())),
            Turn("compaction", "", ["acp"], talk=compact),
            Turn("sequel", project.SEQUEL, resume(project.SEQUEL), read(*ledgers())),
            Turn("question", project.QUESTION, resume(project.QUESTION), read(*ledgers())),
        ]
