"""The mock's scenes. Each is loaded only when it is played."""

import difflib
import importlib
import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from unity_bridge.mock.errors import MockError

if TYPE_CHECKING:
    from unity_bridge.mock.agents import Agents
    from unity_bridge.mock.world import World


GYM = "gym:"
GYM_COPIES = 8


class Scene(NamedTuple):
    """One scene of the catalog, with its default number of agents."""

    name: str
    builder: str  # This is `module:name`, and names a subclass of Agents or a function that returns several Agents.
    agents: int
    description: str
    arguments: tuple[str, ...] = ()  # The builder gets these after the world and the number of agents.
    uses_kit: bool = False  # Only a scene that is built on the 2D kit can be drawn.

    def load(self) -> "Callable[[World, int], list[Agents]]":
        """Import the scene, and return a function that builds its behaviours from a world and a number of agents."""
        module, name = self.builder.split(":")
        builder = getattr(importlib.import_module(f"unity_bridge.mock.scenes.{module}"), name)
        return (lambda world, count: [builder(world, count, *self.arguments)]) if isinstance(builder, type) else builder


SCENES = (
    Scene(
        "3DBall",
        "ball:Ball",
        12,
        "Unity's: tilt a platform to balance a ball. Best 100. Parameters: mass, scale, gravity.",
    ),
    Scene("3DBallHard", "ball:HardBall", 12, "Unity's: the same from two stacked sensors, with no velocity. Best 100."),
    Scene("Basic", "basic:Basic", 1, "Unity's: walk to the larger of two goals; a new id each episode. Best 0.93."),
    Scene(
        "GridWorld",
        "grid_world:GridWorld",
        9,
        "Unity's: a PNG camera, a goal signal and masks. Best about 0.97. "
        "Parameters: gridSize, numPlusGoals, numExGoals.",
    ),
    Scene(
        "PushBlock",
        "push_block:PushBlock",
        32,
        "Unity's: push a block into the goal, by rays. Best about 4.98. Parameters: block_scale, block_drag.",
        uses_kit=True,
    ),
    Scene(
        "Hallway",
        "hallway:Hallway",
        16,
        "Unity's: remember a symbol, and go to its goal. Best about 0.93.",
        uses_kit=True,
    ),
    Scene(
        "Pyramids",
        "pyramids:Pyramids",
        16,
        "Unity's: a switch, a pyramid, and one late reward. Best about 1.8.",
        uses_kit=True,
    ),
    Scene(
        "DungeonEscape",
        "dungeon_escape:dungeon_escape",
        36,
        "Unity's: teams of three, of whom one must die for the key. Best 1, to the group. Parameter: body_sensor.",
        uses_kit=True,
    ),
    Scene("SoccerTwos", "soccer:soccer_twos", 32, "Unity's: two against two, until the first goal.", uses_kit=True),
    Scene(
        "Kart", "kart:Kart", 16, "Race by rays on ever new tracks. Best about 5. Parameter: discrete.", uses_kit=True
    ),
    Scene(
        "CartPole", "cart_pole:CartPole", 8, "Barto, Sutton and Anderson's pole, with two discrete pushes. Best 500."
    ),
    Scene(
        "Forage",
        "forage:Forage",
        16,
        "Steer to food by rays, with a masked dash. Best about 0.97. See --mistake.",
        uses_kit=True,
    ),
    Scene("Recall", "recall:Recall", 16, "Name a cue seen five decisions ago. Needs memory. Chance 0.5, best 1."),
    Scene("Workshop", "workshop:Workshop", 16, "A continuous dial and two branches, one of them masked. Best 1."),
    Scene(
        "Auction",
        "auction:Auction",
        16,
        "Pick the highest bid in a buffer sensor. Chance 0.33, best 1. Parameter: bids.",
    ),
    Scene(
        "Harbor",
        "harbor:harbor",
        12,
        "Two behaviours, one late, that spawn, leave and decide irregularly. Best 1 each.",
    ),
    Scene(
        "Lookout",
        "lookout:Lookout",
        32,
        "Questions on a raw camera, a one-tag grid and a stacked grid, beside an empty sensor. Best 1.",
    ),
    Scene("Arms", "arms:Arms", 16, "A safe arm worth 0.5, and a risky one worth 1 on average."),
    Scene(
        "Regulator", "regulator:Regulator", 16, "A linear plant with a quadratic cost, which Riccati's equation solves."
    ),
    Scene("Maze", "maze:Maze", 32, "A winding corridor with one reward, 30 moves away. Best 1."),
    Scene(
        "RockPaperScissors",
        "rock_paper_scissors:rock_paper_scissors",
        16,
        "Ten rounds, as two teams or as one group. Parameters: teams, sensors.",
    ),
    Scene(
        "ConnectFour",
        "connect_four:connect_four",
        32,
        "Two teams take turns on a board. Parameters: opponent (1: a script plays one side), image (1: a grid).",
    ),
    Scene(
        "Breach",
        "breach:breach",
        48,
        "Teams of three with only a group reward; one must give itself up. Best 1. Parameter: stay.",
    ),
    Scene("Scramble", "scramble:scramble", 32, "Two against two, running for coins. Parameter: asymmetric."),
    Scene(
        "Scripted",
        "scripted:scripted",
        4,
        "Fixed episodes, groups and statistics, for checking metrics. Parameters: pay, teams, late.",
    ),
)


def require_drawn(name: str) -> None:
    """Raise MockError unless a video can be made of the scene with this name."""
    drawn = [scene.name for scene in SCENES if scene.uses_kit]
    if name.casefold() not in map(str.casefold, drawn):
        raise MockError(
            f"--video draws these mock scenes only: {', '.join(drawn)}. "
            "To watch your own game, play it in the Editor with --time-scale 1."
        )


def _gym_scene(task: str) -> Scene:
    if importlib.util.find_spec("gymnasium") is None:
        raise MockError(
            f"{GYM}{task} needs Gymnasium, which is an extra. In a checkout, run `uv sync --extra gym`; "
            'elsewhere, `uv pip install "gymnasium[mujoco]"`.'
        )
    if not task:
        raise MockError(f"{GYM} needs the id of a Gymnasium task after it, as in {GYM}CartPole-v1.")
    from unity_bridge.mock.scenes.gym_task import require_playable

    require_playable(task)
    return Scene(GYM + task, "gym_task:GymTask", GYM_COPIES, "A Gymnasium task.", (task,))


def find_scene(name: str) -> Scene:
    """Return the scene with this name, in any letter case, or the one for `gym:<id>`. Raise MockError otherwise."""
    if name.startswith(GYM):
        return _gym_scene(name.removeprefix(GYM).strip())
    by_folded = {scene.name.casefold(): scene for scene in SCENES}
    if name.casefold() not in by_folded:
        close = difflib.get_close_matches(name[:100].casefold(), by_folded, n=1)
        hint = f" Did you mean '{by_folded[close[0]].name}'?" if close else ""
        raise MockError(f"There is no mock scene '{name}'.{hint} The scenes are {', '.join(s.name for s in SCENES)}.")
    return by_folded[name.casefold()]
