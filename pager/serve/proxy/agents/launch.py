"""What the agents' modules are given, and what they give back."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pager.serve.proxy.admission import Upstream
from pager.serve.proxy.routing import BaseURL, Route

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy")


@dataclass
class Launch:
    command: list[str]
    environment: dict[str, str]
    remedy: str = ""  # what to check if no request arrives
    bypass: str = ""  # why none will, and what to do about it, if that is known beforehand
    network: dict[str, str] = field(default_factory=dict)  # the agent's own way to the network, for the proxy to take


@dataclass(frozen=True)
class Start:
    program: str
    arguments: Sequence[str]
    environment: Mapping[str, str]
    upstream: str | None  # the user's choice, which wins over the program's
    token: str
    scratch: Path  # a folder that only this user can read, and that lasts as long as the run
    listen: Callable[[Route], str]  # opens a port, and gives its URL

    @property
    def home(self) -> Path:
        return Path(self.environment.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())

    def options(self, *names: str) -> Iterator[tuple[slice, str]]:
        """Each use of an option that takes a value: where it is among the arguments, and the value."""
        arguments = self._before_operands()
        for index, argument in enumerate(arguments):
            for name in names:
                if argument == name and index + 1 < len(arguments):
                    yield slice(index, index + 2), arguments[index + 1]
                elif argument != name and argument.startswith(name if len(name) == 2 else f"{name}="):
                    yield slice(index, index + 1), argument.removeprefix(name).removeprefix("=")

    def option(self, *names: str) -> str | None:
        values = [value for _, value in self.options(*names)]
        return values[-1] if values else None

    def flag(self, *names: str) -> str | None:
        """The first of these options that is given."""
        given = {argument.partition("=")[0] for argument in self._before_operands()}
        return next((name for name in names if name in given), None)

    def subcommand(self, *names: str) -> str | None:
        return next((word for word in self.arguments[:1] if word in names), None)

    def _before_operands(self) -> Sequence[str]:
        return self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments

    def chosen(self, *, versioned: bool) -> str | None:
        """`--upstream`, as a base URL that has the API's version in it, like OpenAI's, or that does not."""
        if self.upstream and versioned and not urlsplit(self.upstream).path.strip("/"):
            return f"{self.upstream.rstrip('/')}/v1"
        return self.upstream

    def stand_in_for(self, own: str, *, versioned: bool = False) -> str:
        """A base URL with the token in it, to give the program in place of its own."""
        url = (self.chosen(versioned=versioned) or own).rstrip("/")
        version = "/v1" if versioned and url.endswith("/v1") else ""  # some programs look for it, or take it off
        upstream = (Upstream if self.upstream else BaseURL)(url.removesuffix(version))
        return f"{self.listen(Route.to(upstream))}/t/{self.token}{version}"

    def launch(self, arguments: Sequence[str], variables: Mapping[str, str], remedy: str) -> Launch:
        environment = {**self.environment, **direct_to_loopback(self.environment), **variables}
        return Launch([self.program, *arguments], environment, remedy)

    def untouched(self, bypass: str = "") -> Launch:
        return Launch([self.program, *self.arguments], dict(self.environment), bypass=bypass)


def direct_to_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """Variables that keep requests for this machine, and the keys in them, away from a network's HTTP proxy."""
    if not any(environment.get(name) for name in PROXY_VARIABLES):
        return {}
    either = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    lists = {name: environment.get(name) or either for name in NO_PROXY_VARIABLES}
    return {
        name: f"{hosts},127.0.0.1".lstrip(",")
        for name, hosts in lists.items()
        if not {"*", "127.0.0.1"} & {host.strip() for host in hosts.split(",")}
    }


def read_settings(path: Path) -> str:
    """Nothing for a file that is missing or cannot be read, which is the agent's to complain of."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
