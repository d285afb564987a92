"""Correct images for bridge trainers on the host loop, inside ML-Agents' workers, with the direct loop's reader."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mlagents_envs import base_env, environment

from unity_bridge.experience.image_faults import in_words
from unity_bridge.experience.specs import split_team
from unity_bridge.experience.tables import as_floats
from unity_bridge.host.trajectories import AnnotatedSpec, spec_from_host
from unity_bridge.wire.entries import read_steps
from unity_bridge.wire.packages import faults_of, warn_if_it_cannot_load_models

log = logging.getLogger(__name__)


def _corrected_steps(read_as_stock: Callable[..., Any], entries: Sequence[Any], spec: AnnotatedSpec) -> Any:
    """Return ML-Agents' decision steps and terminal steps. It reads all but the faulty sensors itself."""
    images = read_steps(spec_from_host(spec.name, spec), entries, 0, 0).observations.sensors
    faulty, sensors = [index for index, faults in enumerate(spec.faults) if faults], list(spec.observation_specs)
    for index in faulty:  # ML-Agents' reader would fail on some of these, so it is given empty sensors.
        sensors[index] = sensors[index]._replace(shape=(0,))
        for entry in entries:
            entry.observations[index].ClearField("float_data")
    deciding, ended = read_as_stock(entries, base_env.BehaviorSpec(sensors, spec.action_spec))
    is_done = np.array([entry.done for entry in entries])
    for index in faulty:
        deciding.obs[index], ended.obs[index] = as_floats(images[index][~is_done]), as_floats(images[index][is_done])
    return deciding, ended


def correct_images(has_bridge_trainer: Callable[[str], bool], warns: bool) -> None:
    """Replace the two steps in which ML-Agents reads a player's message, for the rest of this process.

    A stock trainer gets its images as it would without this package.
    """
    client, read_as_stock = environment.UnityEnvironment, getattr(environment, "steps_from_proto", None)
    if read_as_stock is None or not hasattr(client, "_update_behavior_specs"):
        return  # `spec_from_host` then refuses scenes with images.
    read_specs, package, warned = client._update_behavior_specs, "", set()

    def annotate(name: str, plain: Any, observations: Sequence[Any]) -> AnnotatedSpec:
        spec = AnnotatedSpec(*plain)
        spec.name, spec.package, spec.faults = name, package, [faults_of(each, package) for each in observations]
        spec.has_bridge_trainer = has_bridge_trainer(name)
        for sensor, faults in zip(observations, spec.faults, strict=True):
            if faults and warns and not spec.has_bridge_trainer and (name, sensor.name) not in warned:
                warned.add((name, sensor.name))
                log.warning(
                    "%s: from package %s, sensor '%s' %s. A stock trainer cannot correct that, so it stops or trains "
                    "on another picture than the model gets in Unity. Give this behaviour a bridge trainer.",
                    name,
                    package,
                    sensor.name,
                    in_words(faults),
                )
        return spec

    def update_specs(env: Any, output: Any) -> None:
        nonlocal package
        hello = output.rl_initialization_output
        package = hello.package_version or package
        if hello.package_version and warns:
            warn_if_it_cannot_load_models(package)
        read_specs(env, output)
        for wire_name in (brain.brain_name for brain in hello.brain_parameters):
            if entries := output.rl_output.agentInfos[wire_name].value:
                plain = env._env_specs[wire_name]
                env._env_specs[wire_name] = annotate(split_team(wire_name)[0], plain, entries[0].observations)

    def read(entries: Sequence[Any], spec: AnnotatedSpec) -> Any:
        if entries and spec.has_bridge_trainer and any(spec.faults):
            return _corrected_steps(read_as_stock, entries, spec)
        return read_as_stock(entries, spec)

    client._update_behavior_specs, environment.steps_from_proto = update_specs, read
