"""The rules of the games that are built on the 2D kit."""

import numpy as np
import pytest

from unity_bridge.mock.catalog import SCENES, find_scene
from unity_bridge.mock.errors import MockError
from unity_bridge.mock.kit.bodies import place
from unity_bridge.mock.scenes import dungeon_escape, hallway, push_block, pyramids, soccer
from unity_bridge.mock.world import World


class Game:
    """A scene without a trainer. `ended` has each ended episode's id, last reward, group reward and interruption."""

    def __init__(self, name, count=1, **parameters):
        self.world = World(1)
        self.world.parameter = parameters.get
        self.teams = find_scene(name).load()(self.world, count)
        self.agents, self.ended = self.teams[0], []
        for team in self.teams:
            team.restart(team.enabled)
        self.bodies = self.agents.bodies[0]

    def tick(self, ticks=1):
        for _ in range(ticks):
            self.world.ticks += 1
            for team in self.teams:
                team.act(team.enabled)
                team.interrupt_overdue(team.enabled)
                team.physics()
            for team in self.teams:
                self.ended += [(i, r, g, each.interrupted) for each in team.queue for i, _, r, g in each.scalars]
                if team.queue:
                    team.request_decisions(team.enabled)  # Without a decision, the next end is not reported.
                    team.queue.clear()

    def touch(self, mover, target):
        place(self.bodies[mover], self.bodies[target]["x"], self.bodies[target]["z"])
        self.bodies[mover]["speed_x"] = 1
        self.tick()

    def shapes(self):
        sizes = [(each.stacks, *each.shape) for each in self.agents.sensors]
        assert [each.shape[1] for each in self.agents.observe(self.agents.all)] == [size for _, size in sizes]
        return [stacks * size for stacks, size in sizes], self.agents.continuous_size, self.agents.branches


@pytest.mark.parametrize(
    ("name", "parameters", "shapes"),
    [
        ("PushBlock", {}, ([105, 105], 0, (7,))),
        ("Hallway", {}, ([105, 3], 0, (5,))),
        ("Pyramids", {}, ([56, 56, 56, 4], 0, (5,))),
        ("DungeonEscape", {}, ([10, 360, 1], 0, (7,))),
        ("DungeonEscape", {"body_sensor": 0}, ([360, 1], 0, (7,))),
        ("SoccerTwos", {}, ([264, 72], 0, (3, 3, 3))),
        ("Kart", {}, ([27, 4], 2, ())),
        ("Kart", {"discrete": 1, "boost_choice": 1, "boost_branch": 1}, ([27, 4], 0, (4, 3, 2))),
        ("Kart", {"rays": 6, "extra_tag": 1, "stacks": 2, "boost_action": 1}, ([104, 8], 3, ())),
        ("PushBlock", {"extra_values": 2, "rear_sensor": 1}, ([105, 105, 45, 2], 0, (7,))),
    ],
)
def test_sensors_and_actions(name, parameters, shapes):
    game = Game(name, **parameters)
    game.tick(2)
    assert game.shapes() == shapes


@pytest.mark.parametrize("parameters", [{"rays": 2.5}, {"extra_values": 5}, {"stacks": -1}, {"boost_choice": 1}])
def test_a_change_that_cannot_be_made_is_refused_by_name(parameters):
    with pytest.raises(MockError, match=next(iter(parameters))):
        Game("Kart", **parameters)


@pytest.mark.parametrize("name", [scene.name for scene in SCENES if scene.uses_kit])
def test_nothing_leaves_its_arena_at_full_speed(name):
    game, random = Game(name, 24), np.random.default_rng(0)
    bodies = game.agents.bodies
    limits = {axis: 36 if name == "Kart" else np.abs(bodies[axis]).max() for axis in "xz"}
    for _ in range(40):
        for team in game.teams:
            team.continuous[:] = random.choice([-1, 1], team.continuous.shape)
            team.discrete[:] = np.where(random.random((team.count, 1)) < 0.6, 1, random.integers(team.branches or 1))
        game.tick(20)
        moving = bodies[np.isfinite(bodies["mass"]) & bodies["active"]]
        assert all(np.abs(moving[axis]).max() < limit for axis, limit in limits.items())


def test_push_block_pays_for_the_block_and_not_the_agent_in_the_goal():
    game = Game("PushBlock")
    game.touch(push_block.AGENT, push_block.GOAL)
    assert not game.ended
    game.touch(push_block.BLOCK, push_block.GOAL)
    game.tick(5000)
    assert game.ended == [(0, pytest.approx(5 - 2 / 5000), 0, False), (0, pytest.approx(-1), 0, True)]


def test_hallway_pays_for_the_goal_with_the_symbol_and_no_ray_sees_both():
    game = Game("Hallway")
    for is_right in (True, False, True, False):
        (shown,) = np.flatnonzero(game.bodies["active"][list(hallway.CUES)])
        pad = hallway.PADS[shown if is_right else 1 - shown]
        place(game.bodies[hallway.AGENT], game.bodies[pad]["x"], game.bodies[hallway.CUES[shown]]["z"] + 1.5, 0)
        assert not game.agents.observe(game.agents.all)[0].reshape(5, 7)[:, :2].any()
        game.touch(hallway.AGENT, pad)
    assert [reward for _, reward, *_ in game.ended] == [1, -0.1, 1, -0.1]


def test_pyramids_pays_only_after_the_switch_and_the_fall():
    game = Game("Pyramids")
    game.touch(pyramids.AGENT, pyramids.SWITCH)
    assert game.agents.observe(game.agents.all)[-1][0, 0] == 1
    place(game.bodies[pyramids.AGENT], game.bodies[pyramids.GOAL]["x"], game.bodies[pyramids.GOAL]["z"] - 3, 0)
    while game.bodies[pyramids.PYRAMID]["active"]:
        game.agents.discrete[:] = 1
        game.tick()
    place(game.bodies[pyramids.AGENT], 0, 48)
    game.agents.discrete[:] = 0
    game.tick(pyramids.FALL_TICKS)
    assert not game.ended
    game.touch(pyramids.AGENT, pyramids.GOAL)
    assert game.ended == [(0, 2, 0, False)]
    assert not game.bodies[pyramids.GOAL]["active"]


def test_in_the_dungeon_the_slayer_dies_and_the_others_are_paid():
    game = Game("DungeonEscape", 3)
    game.touch(1, dungeon_escape.DOOR)
    game.touch(0, dungeon_escape.DRAGON)
    assert game.ended == [(0, 0, 0, False)]
    game.touch(2, dungeon_escape.KEY)
    assert game.agents.observe(game.agents.all)[-1].ravel().tolist() == [0, 0, 1]
    game.touch(2, dungeon_escape.DOOR)
    assert game.ended[1:] == [(1, 0, 1, False), (2, 0, 1, False)]
    assert game.agents.ids.tolist() == [3, 1, 2]
    assert len(game.agents.enabled) == 3


def test_the_dragon_ends_the_game_at_its_cave():
    game = Game("DungeonEscape", 3)
    game.bodies["z"][:3] = 11
    while not game.ended:
        game.tick()
    assert game.ended == [(agent, 0, 0, False) for agent in range(3)]
    assert game.world.ticks < 1300


def test_a_goal_pays_by_the_time_left_and_the_clock_interrupts_a_match():
    game = Game("SoccerTwos", 4)
    game.tick(499)
    place(game.bodies[soccer.BALL], 15.2, 0)
    game.bodies[soccer.BALL]["speed_x"] = 1
    game.tick(5001)
    assert game.ended[:4] == [(0, 0, 0.9, False), (1, 0, 0.9, False), (2, 0, -1, False), (3, 0, -1, False)]
    assert game.ended[4:] == [(agent, 0, 0, True) for agent in range(4)]


@pytest.mark.parametrize(("parameters", "least", "most"), [({}, 4.4, 4.8), ({"boost_action": 1}, 6.2, 6.7)])
def test_a_kart_is_paid_for_its_way_around_the_track(parameters, least, most):
    game = Game("Kart", **parameters)
    game.bodies["active"][1:] = False
    place(game.bodies[0], 0, 24, 90)
    way = game.agents._way[0] = 1
    for _ in range(1000):
        kart = game.bodies[0]
        off_course = game.agents.vector(game.agents.all)[0, 2] + way * (np.hypot(kart["x"], kart["z"]) - 28) / 5
        game.agents.continuous[0] = (1, 5 * off_course, 1)[: game.agents.continuous_size]
        game.tick()
    ((_, reward, _, interrupted),) = game.ended
    assert interrupted
    assert least < reward < most
