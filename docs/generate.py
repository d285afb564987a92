"""Rewrite the tables that come from the code: `uv run python docs/generate.py`. A test fails when they are stale."""

import argparse
import dataclasses
import re
import typing
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from unity_bridge.agents import OffPolicySettings, OnPolicySettings
from unity_bridge.agents.adaptive_critic import AdaptiveCriticSettings
from unity_bridge.agents.base import AgentSettings
from unity_bridge.agents.registry import agent_types
from unity_bridge.cli.main import build_parser
from unity_bridge.common.settings import keys_of
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.config.compatibility import CONFLICTS
from unity_bridge.config.run_config import BridgeSettings
from unity_bridge.config.sweep import SweepSettings
from unity_bridge.metrics import tags, translation
from unity_bridge.metrics.overview import CHARTS
from unity_bridge.mock.catalog import SCENES
from unity_bridge.mock.faults import FAULTS, MISTAKES
from unity_bridge.networks.settings import NetworkSettings

DOCS = Path(__file__).parent
_MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def _shown(value: Any) -> str:
    return "unset" if value is None else f"`{str(value).lower()}`"


def _help(field: dataclasses.Field, kind: Any) -> str:
    literals = [each for each in (kind, *typing.get_args(kind)) if typing.get_origin(each) is typing.Literal]
    choices = [f"`{choice}`" for each in literals for choice in typing.get_args(each)]
    return field.metadata["help"] + (f" One of {', '.join(choices)}." if choices else "")


def _keys(cls: type, prefix: str = "") -> Iterable[tuple[str, str, str]]:
    hints = typing.get_type_hints(cls)
    for field in (each for each in dataclasses.fields(cls) if each.name in keys_of(cls)):
        default = "" if field.default is dataclasses.MISSING else _shown(field.default)
        yield f"`{prefix}{field.name}`", default, _help(field, hints[field.name])
        for kind in (hints[field.name], *typing.get_args(hints[field.name])):
            is_repeat = kind is NetworkSettings and prefix
            if isinstance(kind, type) and dataclasses.is_dataclass(kind) and not is_repeat:
                yield from _keys(kind, f"{prefix}{field.name}.")


def _hyperparameters() -> str:
    sections = []
    families = {
        OnPolicySettings: "On-policy trainers",
        OffPolicySettings: "Off-policy trainers",
        AdaptiveCriticSettings: "Adaptive critics",
    }
    for base, family in families.items():
        members: dict[str, type[AgentSettings]] = {
            name.removeprefix("bridge_"): agent.Settings
            for name, agent in agent_types().items()
            if next(cls for cls in agent.Settings.__mro__ if cls in families) is base
        }
        helps: dict[str, str] = {}
        for cls in members.values():
            for key, _, text in _keys(cls):
                helps.setdefault(key, text)
        defaults = [{key: default for key, default, _ in _keys(cls)} for cls in members.values()]
        rows = [(key, *(each.get(key, "") for each in defaults), text) for key, text in helps.items()]
        sections.append(f"### {family}\n\n" + _table(("Key", *members, "Meaning"), rows))
    return "\n".join(sections)


def _translation() -> str:
    names = translation.CURRENT_NAMES
    sac = {name: f" (sac: `{tag}`)" for name, tag in translation.SAC_NAMES.items()}
    return _table(
        ("ML-Agents", "Canonical"), ((f"`{name}`", f"`{tag}`{sac.get(name, '')}") for name, tag in names.items())
    )


def _conflicts() -> str:
    firsts: dict[tuple[str, ...], list[str]] = {}
    for (first, *others), reason, fix, in_one_behavior in CONFLICTS:
        rest = " and ".join(others) + ", in one behaviour" * in_one_behavior
        firsts.setdefault((rest, reason[0].upper() + reason[1:], fix), []).append(first)
    return _table(("This", "With", "Why", "What to do"), ((", ".join(each), *rest) for rest, each in firsts.items()))


def _argument(action: argparse.Action) -> tuple[str, str]:
    value = "" if action.nargs == 0 else "..." if action.nargs == argparse.REMAINDER else action.dest.upper()
    written = " ".join([*action.option_strings, action.metavar or value]).strip() + " ..." * (action.nargs == "+")
    text = re.sub(r"\S*<\w+>[\w.]*|--[a-z][a-z-]*", r"`\g<0>`", (action.help or "").replace("%%", "%"))
    return f"`{written}`".replace("|", "\\|"), text[:1].upper() + text[1:]


def _commands() -> str:
    """Return a section for each command. A flag that means the same as in an earlier command is only named."""
    commands = next(each for each in build_parser()._actions if each.dest == "command").choices
    sections, described = [], set()
    for name, parser in commands.items():
        rows = [_argument(x) for x in parser._actions if x.dest != "help" and x.help != argparse.SUPPRESS]
        repeated = [row for row in rows if row in described]
        repeated = repeated if len(repeated) > 3 else []
        table = _table(("Argument", "Meaning"), (row for row in rows if row not in repeated))
        sections.append(f"## {name}\n\n{parser.description}\n\n{table}")
        if repeated:
            sections.append(f"It also takes these, as described above: {', '.join(row[0] for row in repeated)}.\n")
        described.update(rows)
    return "\n".join(sections)


TABLES: dict[str, Callable[[], str]] = {
    "tags": lambda: _table(
        ("Tag", "Tier", "Of", "Meaning"), ((f"`{tag}`", *info) for tag, info in tags.REGISTRY.items())
    ),
    "commands": _commands,
    "translation": _translation,
    "conflicts": _conflicts,
    "behavior": lambda: _table(("Key", "Default", "Meaning"), _keys(BehaviorSettings)),
    "bridge": lambda: _table(("Key", "Default", "Meaning"), _keys(BridgeSettings)),
    "sweep": lambda: _table(("Key", "Default", "Meaning"), _keys(SweepSettings)),
    "hyperparameters": _hyperparameters,
    "faults": lambda: _table(("Fault", "The player"), ((f"`{name}`", does) for name, does in FAULTS.items())),
    "mistakes": lambda: _table(("Mistake", "The scene"), ((f"`{name}`", does) for name, does in MISTAKES.items())),
    "charts": lambda: _table(("Chart", "Tag", "How to read it"), ((c.title, f"`{c.tag}`", c.reading) for c in CHARTS)),
    "scenes": lambda: _table(("Scene", "Agents", "What it is"), ((s.name, s.agents, s.description) for s in SCENES)),
}


def regenerated(text: str) -> str:
    """Return a page's text with each table between `generated` markers rebuilt from the code."""
    return _MARKED.sub(lambda match: match[1] + TABLES[match[2]]() + match[3], text)


if __name__ == "__main__":
    for page in DOCS.rglob("*.md"):
        page.write_text(regenerated(page.read_text("utf-8")), encoding="utf-8", newline="\n")
