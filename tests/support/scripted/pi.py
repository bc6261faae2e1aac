from support.scripted import project
from support.scripted.agent import CLAUDE_TOKEN, FAR_OFF, KEY, Agent
from support.scripted.stage import Turn
from support.upstream import Call


class Pi(Agent):
    """It has no deferred tools, sub-agents, to-do list, plan mode or side requests."""

    program = "pi"
    threads = ("main", "compaction")

    def settings(self, server):
        login = {"type": "oauth", "access": CLAUDE_TOKEN, "refresh": "none", "expires": FAR_OFF * 1000}
        return {
            ".pi/agent/auth.json": {"anthropic": login if self.subscribes else {"type": "api_key", "key": KEY}},
            ".pi/agent/models.json": {"providers": {"anthropic": {"baseUrl": server.url}}},
            ".pi/agent/settings.json": {
                "compaction": {"keepRecentTokens": 2_000},
                "defaultProvider": "anthropic",
                "defaultModel": self.model or "claude-opus-4-7",
            },
        }

    def thread_of(self, request):
        return "compaction" if "summarization assistant" in str(request.body["system"]) else "main"

    def turns(self, folder, ledgers):
        def read(*paths):
            return [Call("read", {"path": path}) for path in paths]

        def resume(words):
            return ["--print", "--continue", "--thinking", "high", words]

        opening = read(f"{self.skills_folder}/audit/SKILL.md", "chart.png")
        first = ["--print", "--thinking", "low", project.TASK]
        second = resume(f"/skill:rounding {project.PLAN}")
        return [
            Turn("task", project.TASK, first, opening + read(*ledgers(), *ledgers())),
            Turn("plan", project.PLAN, second, read(*ledgers()), shows=tuple(project.SKILLS["rounding"])),
            Turn("work", project.WORK, resume(project.WORK), read(*ledgers())),
            Turn("compaction", "", ["--continue", "--mode", "rpc"], talk=_compact),
            Turn("sequel", project.SEQUEL, resume(project.SEQUEL), read(*ledgers())),
            Turn("question", project.QUESTION, resume(project.QUESTION), read(*ledgers())),
        ]


def _compact(lines, first):
    lines.send(type="compact")
    lines.until(type="response", command="compact")
