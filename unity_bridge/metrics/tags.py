"""This module holds the registry of tags, and the rules that a tag must follow."""

import re
from typing import NamedTuple

from unity_bridge.common.errors import did_you_mean

GROUPS = ("rollout", "loss", "policy", "value", "diagnostics", "train", "eval")
PARAMETER_GROUPS = ("actor", "critic", "policy", "value", "q", "q1", "q2", "discriminator")
HISTOGRAM_SUFFIX = "/histogram"
FAMILY_SUFFIX = "/<name>"

_TAG = re.compile(rf"({'|'.join(GROUPS)})(/[a-z0-9]+(_[a-z0-9]+)*)+({FAMILY_SUFFIX})?")
_MEMBER = re.compile(r"\w+")
_WORKER = re.compile(r"/worker_[0-9]+\Z")
_PARAMETER = re.compile(rf"(weights|grads)/({'|'.join(PARAMETER_GROUPS)})/\S+")


class TagInfo(NamedTuple):
    """This describes a registered tag. Tier 1 is mandatory, tier 2 is common, and tier 3 belongs to one algorithm."""

    tier: int
    owner: str
    meaning: str


REGISTRY: dict[str, TagInfo] = {}


def register_tag(tag: str, meaning: str = "", *, tier: int = 3, owner: str = "") -> str:
    """Add a scalar tag to the schema and return it. A tag that ends in `/<name>` stands for a family."""
    if not _TAG.fullmatch(tag) or _WORKER.search(tag):
        raise ValueError(
            f"Cannot register '{tag}': a tag is <group>/<lowercase_snake_case>, with no worker suffix, "
            f"in one of the groups {', '.join(GROUPS)}."
        )
    info = TagInfo(tier, owner, meaning)
    if REGISTRY.setdefault(tag, info) != info:
        raise ValueError(f"'{tag}' is registered already, as: {REGISTRY[tag].meaning}. Choose another name.")
    return tag


def member(family: str, name: str) -> str:
    """Return the tag that a family such as `train/lesson/<name>` has for this name."""
    return f"{family.removesuffix(FAMILY_SUFFIX)}/{name}"


def for_worker(tag: str, worker: int) -> str:
    """Return the tag under which one worker reports its own value."""
    return f"{tag}/worker_{worker}"


def _is_known(tag: str) -> bool:
    family, _, name = tag.rpartition("/")
    if family + FAMILY_SUFFIX in REGISTRY:
        return _MEMBER.fullmatch(name) is not None
    return tag in REGISTRY


def base_tag(tag: str) -> str | None:
    """Return the tag without its worker suffix, or None if the schema does not have it."""
    if _is_known(tag):
        return tag
    base = _WORKER.sub("", tag)
    return base if _is_known(base) else None


def check_scalar_tag(tag: str) -> None:
    """Raise a ValueError that suggests the nearest tag, unless the schema has this one."""
    if base_tag(tag) is None:
        hint = did_you_mean(_WORKER.sub("", tag), REGISTRY, cutoff=0.0)
        raise ValueError(f"Unknown metric tag '{tag}'.{hint} register_tag() adds a tag of your own.")


def check_histogram_tag(tag: str) -> None:
    """Raise ValueError unless the tag names a parameter's weights or gradients, or a known scalar's histogram."""
    of_scalar = tag.endswith(HISTOGRAM_SUFFIX) and _is_known(tag.removesuffix(HISTOGRAM_SUFFIX))
    if not of_scalar and not _PARAMETER.fullmatch(tag):
        raise ValueError(
            f"Unknown histogram tag '{tag}'. Use weights/<group>/<parameter> or grads/<group>/<parameter>, with a "
            f"group out of {', '.join(PARAMETER_GROUPS)}; or a scalar's tag followed by {HISTOGRAM_SUFFIX}."
        )
