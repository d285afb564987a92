"""This module reads a YAML file into a tree in which every value knows its line."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from bs4 import UnicodeDammit

from unity_bridge.common.errors import ConfigError

MAX_BYTES = 2**19
MAX_VALUES = 100_000  # The values are counted after aliases are expanded.
MAX_DEPTH = 32
MAX_REPORTED = 30

# A file with no byte order mark is tried in this order. Windows editors call cp1252 ANSI. Mac Roman gives every
# byte a character that YAML allows, so a comment in some other code page does no harm.
_ENCODINGS = ["utf-8", "cp1252", "mac-roman"]
_MERGE_TAG = "tag:yaml.org,2002:merge"
_CONFLICT = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)
# Text that is pasted from a web page may hold unusual spaces and zero-width characters.
_PASTED = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u3000": " ", "\u200b": None, "\ufeff": None})


@dataclass(frozen=True)
class Node:
    """A node is a YAML value with its line. The value is a scalar, or a dict or a list of nodes.

    `text` is a scalar as it was typed, because YAML's own typing reads `3e-4` as a string and `010` as eight.
    """

    value: Any
    line: int = 0
    text: str = ""

    @classmethod
    def of(cls, value: Any) -> "Node":
        """Build a tree from plain Python values. Its nodes have no lines."""
        if isinstance(value, Mapping):
            return cls({str(key): cls.of(item) for key, item in value.items()})
        if isinstance(value, list | tuple):
            return cls([cls.of(item) for item in value])
        return cls(value, text=str(value))

    def plain(self) -> Any:
        """Return the tree as plain dicts, lists and scalars."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def entries(self) -> dict[str, "Node"]:
        """Return a section's nodes by key, or an empty dict if this node is not a section."""
        return self.value if isinstance(self.value, dict) else {}

    def at(self, dotted_key: str) -> "Node | None":
        """Return the node of a key such as `hyperparameters.batch_size`, or None if the tree lacks it."""
        key, _, rest = dotted_key.partition(".")
        entry = self.entries().get(key)
        return entry.at(rest) if entry and rest else entry

    def without(self, dotted_key: str) -> "Node":
        """Return the tree without this key."""
        key, _, rest = dotted_key.partition(".")
        if not self.at(dotted_key):
            return self
        others = {name: entry for name, entry in self.entries().items() if name != key}
        return Node(self.entries() | {key: self.entries()[key].without(rest)} if rest else others, self.line)

    def with_default(self, dotted_key: str, value: Any) -> "Node":
        """Return the tree with the key set to this value, unless it is set already."""
        key, _, rest = dotted_key.partition(".")
        if self.at(dotted_key) or not isinstance(self.value, dict | None):
            return self
        section = self.entries().get(key, Node(None, self.line))
        entry = section.with_default(rest, value) if rest else Node(value, self.line, str(value))
        return Node(self.entries() | {key: entry}, self.line)

    def without_lines(self) -> "Node":
        """Return the tree without line numbers, which would mislead in a tree that comes from several files."""
        if isinstance(self.value, dict):
            return Node({key: node.without_lines() for key, node in self.value.items()})
        is_list = isinstance(self.value, list)
        return Node([node.without_lines() for node in self.value] if is_list else self.value, text=self.text)

    def with_empty_sections(self, *keys: str) -> "Node":
        """Return the section with each of these keys as an empty section, if nothing follows its colon.

        A bare `key:` thus asks for that section's defaults, and only `key: null` turns the section off.
        """
        bare = {
            key: Node({}, node.line)
            for key, node in self.entries().items()
            if key in keys and node.value is None and not node.text
        }
        return Node(self.value | bare, self.line) if bare else self

    def over(self, defaults: "Node") -> "Node":
        """Return this node, with whatever it leaves out taken from `defaults`, at every depth."""
        if not isinstance(self.value, dict) or not isinstance(defaults.value, dict):
            return self
        merged = {key: node.over(defaults.value.get(key, Node(None))) for key, node in self.value.items()}
        return Node(defaults.value | merged, self.line)


class ConfigErrors:
    """This collects the errors and warnings of one file, so that they can all be reported together."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._found: dict[tuple[int, str], None] = {}
        self.warnings: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._found)

    def add(self, line: int, message: str) -> None:
        """Record an error at this line, or at no line if it is 0. A repeated error is kept once."""
        self._found[line, message] = None

    def warn(self, line: int, message: str) -> None:
        """Record a warning about a setting that is unusual, but does not prevent training."""
        self.warnings[f"{self.place(line)}: {message}"] = None

    def place(self, line: int) -> str:
        """Return "FILE:LINE", or only the file if the line is 0."""
        return f"{self.source}:{line}" if line else self.source

    def extend(self, others: "ConfigErrors") -> None:
        """Add the errors of another collection, without its warnings."""
        self._found |= others._found

    def lines(self) -> list[str]:
        """Return the first errors as lines of text, in the order of the file."""
        found = sorted(self._found, key=lambda mistake: mistake[0])
        shown = [f"{self.place(line)}: {message}" for line, message in found[:MAX_REPORTED]]
        return shown + ([f"... and {len(found) - MAX_REPORTED} more."] if len(found) > MAX_REPORTED else [])

    def raise_if_any(self) -> None:
        """Raise one ConfigError that lists the errors, if there are any."""
        if self._found:
            raise ConfigError("\n".join(self.lines()))


class _PlainDumper(yaml.SafeDumper):
    """This dumper writes a value of an unknown type, such as another plugin's setting, as text that reads back."""


_PlainDumper.add_multi_representer(object, lambda dumper, value: dumper.represent_str(str(value)))


def dump_yaml(values: Mapping[str, Any]) -> str:
    """Return the values as YAML that a safe loader can read, with the keys in their given order."""
    return yaml.dump(values, Dumper=_PlainDumper, sort_keys=False)


def read_text(path: Path) -> str:
    """Return a config file's text, with line endings and pasted spaces normalised, or raise ConfigError."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path.resolve()}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES // 1024} KiB, the limit for a config. Is it the right file?")
    # Given no bytes at all, UnicodeDammit would warn that it could not decode them.
    text = UnicodeDammit(content or b"\n", user_encodings=_ENCODINGS).unicode_markup or ""
    return _clean_pasted_spaces(re.sub(r"\r\n?", "\n", text))


def _clean_pasted_spaces(text: str) -> str:
    """Replace unusual spaces and remove zero-width characters, except within quotes."""
    cleaned = text.translate(_PASTED)
    if cleaned == text:
        return text
    # For each character of `cleaned`, this is its index in `text`.
    origin = [place for place, character in enumerate(text) if character.translate(_PASTED)]
    parts, done = [], 0
    with contextlib.suppress(yaml.YAMLError):  # `parse` reports the error.
        for token in yaml.scan(cleaned, yaml.SafeLoader):
            if isinstance(token, yaml.ScalarToken) and token.style in ("'", '"'):
                assert token.start_mark is not None and token.end_mark is not None
                start, end = token.start_mark.index, token.end_mark.index
                parts += [cleaned[done:start], text[origin[start] : origin[end - 1] + 1]]
                done = end
    return "".join([*parts, cleaned[done:]])


def parse(text: str, errors: ConfigErrors) -> Node:
    """Return the tree of a YAML text, or raise ConfigError if it is not YAML. Repeated keys are added to `errors`."""

    def refuse(line: int, message: str) -> ConfigError:
        return ConfigError(f"{errors.source}:{line}: {message}")

    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        raise refuse(line, "a merge conflict is left in the file. Keep one side and delete the markers.")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return Node({}) if root is None else _Builder(errors).build(root, root.start_mark.line + 1, 0)
    except yaml.MarkedYAMLError as error:
        unclosed = error.context_mark is not None and re.search("simple key|quoted|flow", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line = mark.line + 1 if mark else 1
        if "'\\t'" in (error.problem or ""):
            raise refuse(line, "YAML does not allow a tab here. Use spaces.") from error
        hint = "Check the indentation, and that each colon has a space after it."
        if "escape" in (error.problem or ""):
            hint = "Write a Windows path with forward slashes, or without double quotes."
        raise refuse(line, f"this is not valid YAML: {error.problem}. {hint}") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise refuse(
            line, f"the character U+{error.character:04X} is not allowed in YAML. Remove it, or save the file as UTF-8."
        ) from error
    except RecursionError as error:
        raise refuse(1, f"values are nested more than {MAX_DEPTH} deep.") from error


class _Builder:
    def __init__(self, errors: ConfigErrors) -> None:
        self._errors = errors
        self._constructor = yaml.constructor.SafeConstructor()
        self._count = 0

    def build(self, node: yaml.Node, line: int, depth: int) -> Node:
        self._count += 1
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            raise ConfigError(
                f"{self._errors.source}:{line}: with its aliases expanded, the file has more than {MAX_VALUES:,} "
                f"values or {MAX_DEPTH} levels. Look for an alias that repeats itself."
            )
        if isinstance(node, yaml.MappingNode):
            return Node(self._entries(node, depth), line)
        if isinstance(node, yaml.SequenceNode):
            return Node([self.build(item, item.start_mark.line + 1, depth + 1) for item in node.value], line)
        try:
            return Node(self._constructor.construct_object(node), line, node.value)
        except (ValueError, KeyError, IndexError, AttributeError):  # YAML takes 2024-13-45 for a date, for example.
            self._constructor = yaml.constructor.SafeConstructor()
            return Node(node.value, line, node.value)

    def _entries(self, node: yaml.MappingNode, depth: int) -> dict[str, Node]:
        inherited: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            built = self.build(value, line, depth + 1)
            if key.tag == _MERGE_TAG:
                for source in built.value if isinstance(built.value, list) else [built]:
                    if not isinstance(source.value, dict):
                        self._errors.add(line, "'<<' takes an alias of a section, such as *shared.")
                    inherited = source.entries() | inherited
            elif not isinstance(key, yaml.ScalarNode):
                self._errors.add(line, "a key must be a plain name.")
            else:
                if key.value in own:
                    self._errors.add(
                        line, f"'{key.value}' is set twice, on lines {own[key.value].line} and {line}. Keep one."
                    )
                own[key.value] = built
        return inherited | own
