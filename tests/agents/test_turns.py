"""Learning a turn-based game from both sides: who played whom, and what the rival's mistakes must not teach."""

import numpy as np
import pytest
import torch

from tests.agents.probes import make_agent
from tests.support.experience import Actor, spec_of, steps_of
from unity_bridge.agents.base import Signal
from unity_bridge.experience import transitions
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.steps import CONTINUES, TERMINATED, Observations
from unity_bridge.experience.turns import OPENINGS, TurnReplay, exchanges_per_choice
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.mock.scenes.connect_four import COLUMNS, connect_four
from unity_bridge.mock.world import World

SPEC = spec_of(SensorSpec("board", (3,)), actions=ActionSpec(0, (2,)))
BOTH_SIDES = {"both_sides": True, "temperature": 0.05, "exploration_final_eps": 1.0, "prioritized_replay": False}


def send(actor, tick, agents, seen, ending=CONTINUES, reward=0.0):
    count = len(agents)
    observations = Observations((np.array(seen, np.float32),), np.ones((count, 2), bool), np.zeros((count, 0), "f"))
    steps = steps_of(np.array(agents), np.full(count, ending), np.broadcast_to(reward, count), observations)
    return actor.answer(steps._replace(tick=np.full(count, tick)))


def played(boards):
    """Each board is a text: `a` or `b` moves on that tick, and `.` ends the game. An agent sees its board and tick."""
    actor, chunks, tick = Actor(make_agent("bridge_dqn", SPEC)), [], 0
    ticks = [text.replace(".a", "A").replace(".b", "B") for text in boards]
    for tick in range(max(map(len, ticks))):
        for board, move in ((board, text[tick]) for board, text in enumerate(ticks) if tick < len(text)):
            if move in "AB.":
                send(actor, tick, [2 * board, 2 * board + 1], [[board, tick, 0]] * 2, TERMINATED)
            if move != ".":
                send(actor, tick, [2 * board + (move in "bB")], [[board, tick, 0]])
        chunks.append(actor.assembler.take())
    return [chunk for chunk in chunks if chunk is not None]


def links(*boards, capacity=100):
    """Return the ticks of the replies to each move that has any, by its board and tick."""
    replay, found = TurnReplay(SPEC, capacity, 0, None), {}
    for chunk in played(boards):
        replay.add(chunk)
    sample = replay.sample(500, np.random.default_rng(0), 1.0)
    rows, seen, *_ = replay.replies(sample.slots)
    for move, reply in zip(sample.observations.sensors[0][rows].tolist(), seen.sensors[0].tolist(), strict=True):
        assert move[0] == reply[0]
        found.setdefault((move[0], move[1]), set()).add(reply[1])
    return found


def test_a_move_is_linked_to_all_replies_until_the_movers_next_turn():
    assert links("abbaab.") == {(0, 0): {1, 2}, (0, 2): {3, 4}, (0, 4): {5}}
    assert links("ba.ab.") == {(0, 0): {1}, (0, 2): {3}}


def test_boards_that_end_together_are_linked_only_if_earlier_games_tell_them_apart():
    assert links("abab.", "baba.") == {}
    assert {(0, 3), (1, 2), (1, 3)} <= links("aba.ab.", "ab.aba.").keys()


def test_a_reply_that_replay_has_dropped_is_left_out():
    found = links("ab.ab.ab.ab.ab.", capacity=6)
    assert found[0, 8] == {9}
    assert all(replies == {tick + 1} for (_, tick), replies in found.items())


@pytest.mark.parametrize(
    ("cards", "early_reward", "losers_reward", "expected"),
    [(1, 0.0, -1.0, True), (3, 0.0, -1.0, False), (1, 0.1, -1.0, False), (1, 0.0, 0.0, False)],
    ids=["board game", "dealt cards", "points", "not zero-sum"],
)
def test_only_a_plain_zero_sum_game_mirrors_the_rivals_value(cards, early_reward, losers_reward, expected):
    actor, replay = Actor(make_agent("bridge_dqn", SPEC)), TurnReplay(SPEC, 1000, 0, None)
    for game in range(OPENINGS + 2):
        for move in range(3):
            send(actor, 3 * game + move, [move % 2], [[game % cards, move, 0]], reward=early_reward * (move == 2))
        send(actor, 3 * game + 3, [0, 1], np.zeros((2, 3)), TERMINATED, [1.0, losers_reward])
    replay.add(actor.assembler.take())
    replies = replay.replies(replay.sample(500, np.random.default_rng(0), 1.0).slots)
    assert len(replies.move) and replies.mirrors.any() == expected


def test_turns_are_told_from_real_time():
    def waiting(chunks):
        return exchanges_per_choice(transitions.join(chunks), chunks, 1)

    assert waiting(played(["abababab.ababab."])) > 1.5
    assert waiting(played(["aaabbbaaabbbaaabbb."])) > 1.5
    actor = Actor(make_agent("bridge_dqn", SPEC))
    for tick in range(0, 20, 2):  # The ticks between have only endings, as when a goal falls between two decisions.
        send(actor, tick, [0, 1], np.zeros((2, 3)))
    assert waiting([actor.assembler.take()]) == 1


@pytest.mark.parametrize(
    ("rivals_share", "best"), [(-1.0, 0), (-0.9, 0), (1.0, 1)], ids=["zero-sum", "rivals", "partners"]
)
def test_the_other_sides_random_moves_do_not_count(rivals_share, best):
    """The first mover takes a safe 0, or leaves the other the choice of what it gets. All moves are random.

    A rival would choose -0.5, though its random choice is worth 0.25. A partner would choose 0.5, and not -0.25.
    """
    torch.manual_seed(0)
    agent = make_agent("bridge_dqn", SPEC, signals=(Signal("extrinsic", 1.0, 1.0),), steps_per_update=4, **BOTH_SIDES)
    actor, updater, games = Actor(agent), updater_for(agent, np.random.default_rng(0)), 400
    for game in range(games):
        gambles = send(actor, 2 * game, [0], [[1, 0, 0]]).discrete.item()
        errs = send(actor, 2 * game + 1, [1], [[0, 1, gambles]]).discrete.item()
        reward = gambles * rivals_share * (-1.0 if errs else 0.5)
        send(actor, 2 * game + 2, [0, 1], np.zeros((2, 3)), TERMINATED, [reward, rivals_share * reward])
        if game % 10 == 9:
            list(updater.learn(actor.assembler.take(), game / games, lambda measured: None))
    start = Observations((np.array([[1, 0, 0]], np.float32),), np.ones((1, 2), bool), np.zeros((1, 0), np.float32))
    assert agent.actor.act(start, agent.device, "best").action.discrete.item() == best


def test_connect_four_pays_a_line_and_its_script_wins_or_blocks():
    first, second = connect_four(World(0), 2)
    boards, board = first.boards, np.zeros(1, int)
    for column in (0, 1, 1, 2, 2, 3, 2, 3, 3, 6):
        boards.drop(board, np.array([column]))
    assert not first.queue
    boards.drop(board, np.array([3]))
    assert [side.queue[0].scalars[0][2] for side in (first, second)] == [1, -1]

    (world := World(0))._parameters["opponent"] = lambda: 1
    boards = connect_four(world, 4)[0].boards
    boards.discs[:, 0, :3], boards.heights[:, :3], boards.turn[:] = 1, 1, 1
    boards.discs[1, 1, 6 : 3 * COLUMNS : COLUMNS], boards.heights[1, 6] = 1, 3
    boards.let_script_move(np.arange(2))
    assert boards.discs[0, 1, 3] == 1
    assert boards.sides[0].queue[0].scalars[0][::2] == (1, -1)
