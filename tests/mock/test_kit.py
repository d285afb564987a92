"""The 2D kit's physics and rays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unity_bridge.mock.kit.bodies import Arenas, Body, room
from unity_bridge.mock.kit.physics import separation
from unity_bridge.mock.kit.rays import Rays, fan

FIRST = np.zeros(1, int)
EYE = Body("eye", radius=0.5, mass=1)


def seen(*others, **sensor):
    rays = Rays("rays", ("a", "b"), **{"angles": (0,), "length": 10} | sensor)
    return rays.reader(Arenas([EYE, *others], 1))(FIRST, FIRST).reshape(len(rays.angles), -1)


def test_rays_have_unitys_order_and_layout():
    assert fan(2, 70) == (0, 35, -35, 70, -70)
    values = seen(Body("b", 5, 0, 1, 1), Body("unlisted", -3, 0, radius=1), angles=fan(1, 90))
    assert values == pytest.approx(np.array([[0, 0, 1, 1], [0, 1, 0, 0.4], [0, 0, 0, 0.15]]))


def test_a_ray_passes_over_what_is_low_and_through_what_it_starts_in():
    low, high = Body("a", 0, 3, 1, 1, top=0.75), Body("b", 0, 8, 1, 1, top=4)
    assert seen(low, high)[0, 0] == 1
    assert seen(low, high, start_height=2, end_height=2)[0, 1] == 1
    assert seen(high, end_height=10)[0, 2] == 1
    assert seen(low._replace(z=0.5), high)[0, 1] == 1
    assert seen(low._replace(z=1), high)[0].tolist() == pytest.approx([1, 0, 0, 0], abs=1e-6)  # It only rests there.


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.floats(-3, 3), st.floats(4, 8), st.floats(0.1, 3), st.floats(0.1, 3), st.floats(0, 360), st.booleans())
def test_a_ray_stops_where_its_sphere_would_first_touch(x, z, width, length, angle, is_circle):
    body = Body("a", x, z, radius=width) if is_circle else Body("a", x, z, width, length, angle=angle)
    eye, other = Arenas([EYE, body], 1).bodies[0]
    gaps = []
    for eye["z"] in np.linspace(0, 10, 201):
        gaps.append(separation(eye, other)[2])
    if abs(min(gaps)) > 0.01:  # A sphere that only grazes the body may go either way.
        expected = np.argmax(np.array(gaps) <= 0) / 200 if min(gaps) < 0 else 1
        assert seen(body)[0, -1] == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(("bounce", "speeds"), [(0, [2.5, 2.5]), (0.8, [-3.5, 4.5])])
def test_a_collision_keeps_momentum_and_is_reported_once(bounce, speeds):
    arenas = Arenas([Body("a", radius=0.5, mass=1, bounce=bounce), Body("b", 0, 2, 1, 1, mass=3)], 2)
    arenas.bodies["speed_z"][1, 0] = 10
    assert [contact for _ in range(20) for contact in arenas.step()] == [[1, 0, 1]]
    assert arenas.bodies["speed_z"] == pytest.approx(np.array([[0, 0], speeds]))


def test_a_wall_stops_a_body_and_a_trigger_does_not():
    arenas = Arenas([Body("a", width=1, length=1, mass=1), Body("b", 0, 2, 1, 1, solid=False), *room(10, 10, 1)], 1)
    arenas.bodies["speed_z"][0, 0] = 30
    assert [second for _ in range(30) for _, _, second in arenas.step()] == [1, 5]
    assert arenas.bodies["z"][0, 0] == pytest.approx(4.5, abs=0.03)
