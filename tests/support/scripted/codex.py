import json
import time

from support.scripted import project
from support.scripted.agent import CHATGPT_ACCOUNT, CHATGPT_TOKEN, KEY, Agent
from support.scripted.stage import Turn
from support.upstream import CHATGPT, Call, Reply

# With both of its URLs at one origin, Codex would move its requests to the workspace's HTTPS address.
_SETTINGS = """
model = "{model}"
model_reasoning_effort = "low"
openai_base_url = "{url}"
chatgpt_base_url = "http://localhost:{port}/backend-api/"
approval_policy = "on-request"
approvals_reviewer = "auto_review"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
tools.update_plan.enabled = true
"""
_DEFAULT_MODEL = "gpt-6.3-astra"  # it calls its tools from scripts


class Codex(Agent):
    program = "codex"
    side_words = "TRANSCRIPT START"
    side_answer = '{"outcome": "allow"}'
    thinking = "So far, so good."

    def base_url(self, server):
        return server.url + CHATGPT if self.subscribes else server.base_url

    def settings(self, server):
        tokens = {"id_token": CHATGPT_TOKEN, "access_token": CHATGPT_TOKEN, "refresh_token": "none"}
        login = {"auth_mode": "chatgpt", "tokens": {**tokens, "account_id": CHATGPT_ACCOUNT}}
        login["last_refresh"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        fields = {"model": self.model or _DEFAULT_MODEL, "url": self.base_url(server), "port": server.server_port}
        return {
            ".codex/config.toml": _SETTINGS.format(**fields),
            ".codex/auth.json": login if self.subscribes else {"auth_mode": "apikey", "OPENAI_API_KEY": KEY},
        }

    def thread_of(self, request):
        stated = json.loads(request.headers["x-codex-turn-metadata"])
        if stated["request_kind"] == "compaction":
            return "compaction"
        return {"user": "main", "subagent": "sub-agent"}.get(stated["thread_source"], "side")

    def summary(self, request):
        if request.messages[-1].get("type") != "compaction_trigger":
            return project.SUMMARY
        return Reply(items=[{"type": "compaction", "id": "cmp_1", "encrypted_content": project.SUMMARY.encode().hex()}])

    def turns(self, folder, ledgers):
        def read(*paths):
            return [self._call("exec_command", {"cmd": f"cat {path}", "login": False}, ".output") for path in paths]

        def resume(name, words, mode, prefix="", shows=()):
            return Turn(name, words, ["app-server"], read(*ledgers()), [], shows, self._saying(prefix + words, mode))

        states = ("in_progress", "pending", "pending")
        plan = [{"step": item, "status": state} for item, state in zip(project.TO_DO, states, strict=True)]
        escalation = {"cmd": "true", "sandbox_permissions": "require_escalated", "justification": project.QUERY}
        delegation = {"task_name": "crates", "message": project.SUBTASK}
        opening = [
            *read(f"{self.skills_folder}/audit/SKILL.md"),
            Call("exec", 'text(ALL_TOOLS.filter(tool => tool.name.includes("get_goal")))', custom=True),
            self._call("update_plan", {"plan": plan}),
            self._call("exec_command", escalation),
            Call("exec", 'image(await tools.view_image({path: "chart.png"}))', custom=True),
            Call("spawn_agent", delegation, namespace="collaboration"),
            Call("wait_agent", {"timeout_ms": 200_000}, namespace="collaboration"),
        ]
        first = ["exec", "--skip-git-repo-check", project.TASK]
        shows = (*project.TO_DO, project.FOUND_TOOL)
        return [
            Turn("task", project.TASK, first, opening + read(*ledgers()), read(*ledgers()), shows),
            resume("plan", project.PLAN, "plan", "$rounding ", (*project.SKILLS["rounding"], "# Plan Mode")),
            resume("work", project.WORK, "default"),
            Turn("compaction", "", ["app-server"], talk=_compact),
            resume("sequel", project.SEQUEL, "default"),
            resume("question", project.QUESTION, "default"),
        ]

    def _call(self, tool, arguments, part=""):
        return Call("exec", f"text((await tools.{tool}({json.dumps(arguments)})){part})", custom=True)

    def _saying(self, words, mode):
        """`codex exec` has no plan mode, so later turns go the way of the terminal's, through the app server."""

        def talk(lines, first):
            settings = {"model": self.model or _DEFAULT_MODEL, "reasoning_effort": "high"}
            turn = {
                "input": [{"type": "text", "text": words}],
                "collaborationMode": {"mode": mode, "settings": settings},
            }
            lines.call("turn/start", threadId=_resume(lines, first), **turn)
            lines.until(method="turn/completed")

        return talk


def _resume(lines, first):
    lines.call("initialize", clientInfo={"name": "tests", "version": "1"}, capabilities={"experimentalApi": True})
    lines.send(method="initialized")
    return lines.call("thread/resume", threadId=first.headers["thread-id"])["thread"]["id"]


def _compact(lines, first):
    lines.call("thread/compact/start", threadId=_resume(lines, first))
    lines.until(method="turn/completed")
