"""Seeded workloads, so that the benchmark needs no data."""

# ruff: noqa: SIM905  (word lists read best as text)

from dataclasses import replace
from random import Random

from pager_bench.planting import planted
from pager_bench.workloads import Conversation, Fact, Message, Question, Workload, tool_round

NOUNS = (
    "account address balance basket batch carrier coupon customer discount entry invoice journal ledger "
    "order parcel payment quota receipt refund region route schedule shipment stock supplier tariff ticket voucher"
).split()
VERBS = "apply build check close collect export fetch index load merge parse rank resolve split store verify".split()

FACTS = {
    "the name of my dog": "Biscuit Waffles Pepper Rufus",
    "my favourite fruit": "mango papaya lychee apricot",
    "the city where my sister lives": "Lisbon Oslo Nairobi Osaka",
    "the colour of my bicycle": "purple orange silver turquoise",
    "the instrument that I play": "cello banjo oboe trumpet",
    "the name of my dentist": "Okafor Lindqvist Moreau Tanaka",
    "the language that I am learning": "Finnish Swahili Korean Hungarian",
    "the day of my pottery class": "Tuesday Thursday Saturday Monday",
    "the food that I am allergic to": "peanuts shellfish sesame celery",
    "the name of my boat": "Albatross Marigold Kestrel Juniper",
    "the make of my car": "Volvo Subaru Fiat Mazda",
    "the month of my wedding": "October February August April",
}
CAPITALS = {"Peru": "Lima", "Egypt": "Cairo", "Canada": "Ottawa", "Greece": "Athens", "Ghana": "Accra"}
TOPICS = (
    "baking bread, training a dog, planning a city trip, repairing a bicycle, practising an instrument, growing fruit, "
    "learning a language, glazing pottery, sailing a boat, buying a car, writing a speech, painting a room"
).split(", ")
ASKS = (
    "Do you have any advice on {}?",
    "I was reading about {} last night. Where should a beginner start?",
    "What do people usually get wrong about {}?",
    "A friend keeps talking about {}. Is it hard?",
)
ADVICE = (
    "Set aside {n} minutes for {topic} and stop while it is still fun.",
    "Most people need about {n} tries before {topic} feels natural.",
    "Write down what went wrong, and read your notes after {n} days.",
    "Borrow the equipment for {n} weeks before you spend any money on {topic}.",
    "A club with {n} members will teach you more about {topic} than a book.",
    "Split the work into {n} small steps and begin with the dullest one.",
)


def generated(seed: int = 0) -> list[Workload]:
    return [
        Workload("coding", [planted(coding_loop(seed), seed)], 6_000),
        Workload("scan", [planted(scan(seed), seed)], 6_000),
        Workload("chat", [chat(seed)], 2_000),
    ]


def coding_loop(seed: int, steps: int = 120) -> Conversation:
    """An agent reads, edits and tests. It favours a few files, and now and then edits one from memory."""
    agent = _Agent(Random(seed), files=14, task="Move every price calculation in shop/ to the new rounding rules.")
    random = agent.random
    paths = list(agent.files)
    for step in range(1, steps + 1):
        if step % 30 == 0:
            paths.insert(0, paths.pop(random.randrange(len(paths))))
            agent.pause(f"Good. Now look at {paths[0]}, and keep the {random.choice(NOUNS)} format as it is.")
        path = random.choices(paths, [1 / rank**1.3 for rank in range(1, len(paths) + 1)])[0]
        action = random.choices([agent.read, agent.edit, agent.test], [3, 5, 2])[0]
        (action if path in agent.known else agent.read)(path)
    return agent.conversation("coding")


def scan(seed: int, files: int = 60) -> Conversation:
    """An agent reads many files once each, and keeps returning to edit the first two. Recency alone fails here."""
    agent = _Agent(Random(seed), files=files, task="Audit every module in shop/, and fix the first two as you learn.")
    paths = list(agent.files)
    for number, path in enumerate(paths, 1):
        agent.read(path)
        if number % 3 == 0:
            agent.edit(agent.random.choice(paths[:2]))
    return agent.conversation("scan")


def chat(seed: int, exchanges: int = 100) -> Conversation:
    """Small talk with planted facts, a third of them corrected later. Each is asked for at the end."""
    random = Random(seed)
    facts = min(len(FACTS), exchanges // 3)
    subjects = random.sample(list(FACTS), facts)
    statements = subjects + subjects[: facts // 3]
    places = dict(zip(sorted(random.sample(range(1, exchanges * 4 // 5), len(statements))), statements, strict=True))
    values = {subject: random.sample(FACTS[subject].split(), 2) for subject in subjects}
    messages: list[Message] = [{"role": "system", "content": "You are a helpful assistant. Answer briefly."}]
    questions: dict[str, Question] = {}
    current: dict[str, Fact] = {}
    corrected: list[Fact] = []
    for exchange in range(exchanges):
        topic = random.choice(TOPICS)
        text = random.choice(ASKS).format(topic)
        if subject := places.get(exchange):
            value = values[subject].pop()
            lead = "I got something wrong earlier:" if subject in questions else "By the way,"
            text = f"{lead} {subject} is {value}. {text}"
            questions[subject] = Question(f"What is {subject}?", value, (len(messages),))
            if subject in current:
                corrected.append(replace(current[subject], replaced=len(messages)))
            current[subject] = Fact("personal, user", (f"{subject} is {value}",), len(messages))
        advice = " ".join(line.format(topic=topic, n=random.randint(3, 40)) for line in random.sample(ADVICE, 3))
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": advice}]
        if exchange % 4 == 3:  # without some plain answers, a small model meets every question with advice
            country = random.choice(list(CAPITALS))
            messages += [
                {"role": "user", "content": f"What is the capital of {country}?"},
                {"role": "assistant", "content": f"The capital of {country} is {CAPITALS[country]}."},
            ]
    asked = tuple(random.sample(list(questions.values()), facts))
    return Conversation("chat", messages, asked, (*corrected, *current.values()))


class _Agent:
    """Writes the messages of a coding agent at work on a made-up package."""

    def __init__(self, random: Random, files: int, task: str) -> None:
        self.random = random
        names = random.sample([f"shop/{noun}_{verb}.py" for noun in NOUNS for verb in VERBS], files)
        self.files = {name: [line for _ in range(random.randint(4, 7)) for line in self._function()] for name in names}
        self.known: set[str] = set()
        self.messages: list[Message] = [
            {"role": "system", "content": "You are a coding agent. Use the tools to read, edit and test."},
            {"role": "user", "content": task},
        ]

    def read(self, path: str) -> None:
        self.known.add(path)
        listing = "\n".join(f"{number:4}\t{line}" for number, line in enumerate(self.files[path], 1))
        self._call("read", {"path": path}, listing)

    def edit(self, path: str) -> None:
        lines = self.files[path]
        start = self.random.choice([number for number, line in enumerate(lines) if line.startswith("def ")])
        old = "\n".join(lines[start : start + 4])
        lines[start + self.random.randint(1, 3)] = self._statement()
        new = "\n".join(lines[start : start + 4])
        self._call("edit", {"path": path, "old_string": old, "new_string": new}, f"Edited {path}.")

    def test(self, path: str) -> None:
        log = [f"test_{self._name()} passed in {self.random.randint(1, 900)} ms" for _ in range(20)]
        self._call("shell", {"command": f"pytest --cov {path}"}, "\n".join(log))

    def pause(self, request: str) -> None:
        self.messages += [{"role": "assistant", "content": "That part is done."}, {"role": "user", "content": request}]

    def conversation(self, name: str) -> Conversation:
        return Conversation(name, [*self.messages, {"role": "assistant", "content": "All done."}])

    def _call(self, tool: str, arguments: dict[str, str], result: str) -> None:
        self.messages += tool_round(f"call_{len(self.messages)}", tool, arguments, result)

    def _function(self) -> list[str]:
        header = f"def {self._name()}({', '.join(self.random.sample(NOUNS, 3))}):"
        return [header, *(self._statement() for _ in range(4)), f"    return {self.random.choice(NOUNS)}", ""]

    def _statement(self) -> str:
        target, source = self.random.sample(NOUNS, 2)
        return f"    {target} = {self._name()}({source}, limit={self.random.randint(2, 999)})"

    def _name(self) -> str:
        return "_".join([self.random.choice(VERBS), *self.random.sample(NOUNS, 2)])
