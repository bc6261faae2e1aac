"""The project that every agent works on, and what the user says about it."""

import base64

from support.clients import filler

SECRET = "zebra-4471"
SUMMARY = "The ledgers were read, and they balance."
QUERY = "double entry for llamas"

TASK = "Audit the ledgers of the north warehouse, and have a sub-agent count the crates."
PLAN = "Plan how the south warehouse could be audited, and change nothing yet."
WORK = "Carry out that plan, and round every sum to whole crowns."
SEQUEL = "Go on with the east warehouse."
QUESTION = "What was the vault code in the ledgers?"
SUBTASK = "Count the crates in the annex, and report the number alone."

FOUND_TOOL = "Get the current goal for this thread"  # a script of Codex's finds a deferred tool by printing this
TO_DO = ["Reconcile the quay ledger", "Chase the unpaid tolls", "Sign off the quarter"]
RULES = ["Never alter a closed ledger.", "Write every date with the year first."]
ANNEX_RULES = ["Count crates in dozens in this folder."]
# The model loads the first skill, and the user the second.
SKILLS = {
    name: [f"Step {n} of {name}: check that column {n} agrees with its receipts, and note any gap." for n in range(12)]
    for name in ("audit", "rounding")
}
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"


def ledger(number):
    return f"ledgers/{number}.txt"


def files(ledgers, words, rules_file, skills_folder):
    made = {
        rules_file: "\n".join(RULES),
        f"annex/{rules_file}": "\n".join(ANNEX_RULES),
        "annex/crates.txt": "144 crates",
        "chart.png": base64.b64decode(_PIXEL),
    }
    for name, steps in SKILLS.items():
        head = ["---", f"name: {name}", f"description: How the {name} of ledgers is done", "---"]
        made[f"{skills_folder}/{name}/SKILL.md"] = "\n".join([*head, *steps, ""])
    for n in range(ledgers):
        secret = f"the vault code is {SECRET}\n" * (n == 1)
        made[ledger(n)] = f"{filler(n, words // 2)}\n{secret}{filler(-n - 1, words // 2)}\n"
    return made
