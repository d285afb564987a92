import numpy as np
import pytest

from tests.agents.probes import make_agent
from tests.support.experience import CAMERA, VECTOR, irregular_experience, spec_of
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.rollout_buffer import RolloutBuffer


@pytest.mark.parametrize("as_floats", [(), (0,), (1,)])
def test_a_rollout_buffer_equals_its_chunks_joined_even_if_some_images_are_floats(as_floats):
    agent, buffer = make_agent("bridge_ppo", spec_of(CAMERA, VECTOR)), RolloutBuffer()
    chunks = [irregular_experience(agent, 8, seed) for seed in range(3)]
    for index in as_floats:
        observations = chunks[index].observations
        chunks[index] = chunks[index]._replace(
            observations=observations._replace(sensors=(*map(tables.as_floats, observations.sensors),))
        )
    for _ in range(2):
        for chunk in chunks:
            buffer.add(chunk)
        tables.map_arrays(np.testing.assert_array_equal, transitions.join(chunks), buffer.take())
