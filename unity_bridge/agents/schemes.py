"""The three ways to train a team. Only `ctde` needs an agent of its own."""

import dataclasses
from dataclasses import dataclass
from typing import Literal

from unity_bridge.agents.base import Agent, Blueprint
from unity_bridge.common.settings import setting
from unity_bridge.experience.joint import joint_spec


@dataclass(frozen=True)
class SchemeSettings:
    scheme: Literal["ctde", "ctce", "dtde"] = setting(
        "ctde",
        "`ctde`: each agent acts alone, and one critic sees the team. `ctce`: one policy sees and moves the whole "
        "team. `dtde`: each agent learns alone.",
    )


def build_for_scheme(blueprint: Blueprint, central: type[Agent], plain: type[Agent]) -> Agent:
    scheme, spec = blueprint.settings.scheme, blueprint.spec
    if scheme == "ctce" and spec.group_size:
        blueprint = dataclasses.replace(blueprint, spec=joint_spec(spec, spec.group_size))
    return (central if scheme == "ctde" else plain)(blueprint)
