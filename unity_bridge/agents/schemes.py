"""A team can be trained by three schemes. Only `ctde` needs an algorithm of its own."""

import dataclasses
from dataclasses import dataclass
from typing import Literal

from unity_bridge.agents.base import Agent, Blueprint
from unity_bridge.common.settings import setting
from unity_bridge.experience.joint import joint_spec


@dataclass(frozen=True)
class SchemeSettings:
    """This mixin adds the `scheme` key to a team algorithm's settings."""

    scheme: Literal["ctde", "ctce", "dtde"] = setting(
        "ctde",
        "`ctde`: each agent acts alone, and one critic sees the team. `ctce`: one policy sees and moves the whole "
        "team. `dtde`: each agent learns alone.",
    )


def build_for_scheme(blueprint: Blueprint, central: type[Agent], plain: type[Agent]) -> Agent:
    """Build `central` for `ctde`, and `plain` otherwise. Under `ctce`, the whole team is treated as one agent."""
    scheme, spec = blueprint.settings.scheme, blueprint.spec
    if scheme == "ctce" and spec.group_size:
        blueprint = dataclasses.replace(blueprint, spec=joint_spec(spec, spec.group_size))
    return (central if scheme == "ctde" else plain)(blueprint)
