"""Finds, for each observed value and each action of an old model, its place in the scene as it is now."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from unity_bridge.checkpoints.ray_layout import layouts_of, likeliest_change, nearest_rays
from unity_bridge.common.errors import ConfigError, did_you_mean
from unity_bridge.config.changes import Changes, Edit, SensorChange
from unity_bridge.experience.specs import BehaviorSpec, SensorSpec

GONE = -1
PAGE = "See 'When your game changes' in the manual."


class SensorMatch(NamedTuple):
    """Says which of today's sensors takes the place of an old one."""

    sensor: int
    places: np.ndarray  # For each old value, flattened, this is the present value that stands in for it, or GONE.
    # A ray that lay between two present ones is a blend: it takes this `share` from the values at `others`.
    others: np.ndarray
    share: np.ndarray

    @classmethod
    def unblended(cls, sensor: int, places: np.ndarray) -> "SensorMatch":
        """Return the match in which each old value has one place."""
        return cls(sensor, places, places, np.zeros(len(places)))


def _is_unnamed(sensor: SensorSpec) -> bool:
    """Stock's checkpoints and our earlier ones have no names of sensors."""
    return re.fullmatch(r"sensor \d+", sensor.name) is not None


def _stem(sensor: SensorSpec) -> str:
    """Return a sensor's name without the sizes that Unity writes into it."""
    return re.sub(r"^StackingSensor_size\d+_|_size\d+", "", sensor.name)


# Sensors are paired by these rules in turn. The flag says that a pairing by this rule is a guess.
_PAIRINGS: tuple[tuple[Callable[[SensorSpec, SensorSpec], bool], bool], ...] = (
    (lambda old, new: old.name == new.name, False),
    (lambda old, new: _stem(old) == _stem(new), False),
    (lambda old, new: old.shape == new.shape, True),
    (lambda old, new: _is_unnamed(old) and old.size > 0 and new.size > 0, True),
)


class SceneMatch:
    """Matches an `old` behaviour to a `new` one. It raises ConfigError if `changes` contradicts their sizes.

    `flags` marks, by old sensor, the values that have only been 0 or 1. They give a ray sensor's layout away.
    """

    def __init__(self, old: BehaviorSpec, new: BehaviorSpec, changes: Changes, flags: Mapping[int, np.ndarray]) -> None:
        self.old, self.new, self._changes = old, new, changes
        # These describe the match to the user.
        self.kept, self.added, self.dropped, self.guesses = list[str](), list[str](), list[str](), list[str]()
        pairs = self._paired_sensors()
        self.sensors = {i: self._sensor_match(i, j, flags.get(i)) for i, j in sorted(pairs.items())}
        self.dropped += [f"sensor {each}" for i, each in enumerate(old.sensors) if i not in pairs and each.size]
        self.added += [f"sensor {each}" for j, each in enumerate(new.sensors) if j not in pairs.values() and each.size]
        before, now = old.actions, new.actions
        self.continuous = self._places(before.continuous, now.continuous, changes.continuous, "continuous actions")
        self.branches = self._branch_places()
        self.choices = self._choice_places()  # These are places in the action mask, which joins all branches.
        if self.has_same_actions:
            self.kept.append("all actions")

    @property
    def has_same_actions(self) -> bool:
        """Whether every action is where it was."""
        return self.old.actions == self.new.actions and _is_in_place(self.continuous) and _is_in_place(self.choices)

    @property
    def new_continuous(self) -> np.ndarray:
        """A mask of the continuous actions that the old model did not have."""
        return ~np.isin(np.arange(self.new.actions.continuous), self.continuous)

    @property
    def new_choices(self) -> np.ndarray:
        """A mask of the choices that the old model never made. In a new branch, the first one is to do nothing."""
        starts = np.cumsum([0, *self.new.actions.branches])[:-1]
        idle = np.delete(starts, self.branches[self.branches != GONE])
        return ~np.isin(np.arange(self.new.actions.mask_size), [*self.choices, *idle])

    @property
    def is_same(self) -> bool:
        """Whether every observed value and every action is where it was."""
        in_place = [i for i, each in self.sensors.items() if each.sensor == i and _is_in_place(each.places)]
        is_whole = all(i in in_place or not each.size for i, each in enumerate(self.old.sensors))
        return self.old.layout() == self.new.layout() and is_whole and self.has_same_actions

    def _error(self, problem: str) -> ConfigError:
        return ConfigError(f"Behaviour '{self.new.name}', under changes: {problem} Nothing was changed. {PAGE}")

    def _index_of(self, name: str, spec: BehaviorSpec, when: str) -> int:
        if name not in (names := [each.name for each in spec.sensors]):
            listed = ", ".join(map(str, spec.sensors))
            raise self._error(f"the {when} has no sensor {name[:100]!r}.{did_you_mean(name, names)} It has {listed}.")
        return names.index(name)

    def _paired_sensors(self) -> dict[int, int]:
        """Return the index of each old sensor that is still there, with its present index."""
        old, new, pairs, taken = self.old.sensors, self.new.sensors, dict[int, int](), set()
        for name, change in self._changes.sensors.items():
            j = self._index_of(name, self.new, "scene")
            if change.was is not None:
                i = self._index_of(change.was, self.old, "old model")
                if i in pairs or old[i].kind != new[j].kind:
                    raise self._error(f"{old[i]} cannot become {new[j]}: it is of another kind, or is named twice.")
                pairs[i] = j
            if change.new or change.was is not None:
                taken.add(j)
        is_renamed = self.old.layout() == self.new.layout() and all(map(_is_unnamed, old))
        for fits, is_guess in _PAIRINGS:
            for i in (i for i in range(len(old)) if i not in pairs):
                free = (j for j, each in enumerate(new) if j not in taken and each.kind == old[i].kind)
                if (found := next((j for j in free if fits(old[i], new[j])), None)) is not None:
                    pairs[i] = found
                    taken.add(found)
                    if is_guess and not is_renamed and max(len(old), len(new)) > 1:
                        self.guesses.append(f"{new[found]} was {old[i]}")
        return pairs

    def _places(self, before: int, now: int, edit: Edit, what: str) -> np.ndarray:
        """Return the present place of each entry of a list that had `before` entries, and describe the difference."""
        added, removed = sorted(set(edit.added or ())), sorted(set(edit.removed or ()))
        if not (added or removed):
            added, removed = list(range(before, now)), list(range(now, before))
            if before != now and min(before, now):
                self.guesses.append(f"the {what} {'grew' if added else 'shrank'} at the end")
        stay, go_to = np.setdiff1d(np.arange(before), removed), np.setdiff1d(np.arange(now), added)
        if not len(stay) == len(go_to) == before - len(removed) == now - len(added):
            raise self._error(
                f"there were {before} {what} and there are {now}, which does not fit added: {added[:20]} and removed: "
                f"{removed[:20]}. Places count from 0. If these describe an earlier change, remove them."
            )
        if before != now or added:
            self.kept += [f"{len(stay)} {what}"] * bool(len(stay))
            self.added += [f"{len(added)} of the {now} {what}"] * bool(added)
            self.dropped += [f"{len(removed)} of the {before} {what}"] * bool(removed)
        places = np.full(before, GONE)
        places[stay] = go_to
        return places

    def _sensor_match(self, i: int, j: int, is_flag: np.ndarray | None) -> SensorMatch:
        old, new = self.old.sensors[i], self.new.sensors[j]
        change = self._changes.sensors.get(new.name, SensorChange())
        if old.shape == new.shape and (old.stacks == new.stacks or _is_unnamed(old)) and not _is_edited(change):
            self.kept += [f"sensor {new}"] * bool(new.size)
            return SensorMatch.unblended(j, np.arange(old.size))
        if not (old.size and new.size):
            self.added += [f"sensor {new}"] * bool(new.size)
            self.dropped += [f"sensor {old}"] * bool(old.size)
            return SensorMatch.unblended(j, np.full(old.size, GONE))
        if old.kind == "entities":
            rows = np.where(np.arange(old.shape[0]) < new.shape[0], np.arange(old.shape[0]), GONE)
            self.kept.append(f"the entities of {new}")
            values = self._places(old.shape[1], new.shape[1], change, f"values of {new}")
            return SensorMatch.unblended(j, _crossed(rows, values, new.shape[1]))
        stacks = _stacks_of_unnamed(old, new) if _is_unnamed(old) else old.stacks
        # Frames come oldest first. One that is no longer sent is replaced by the oldest that is.
        frames = np.maximum(np.arange(stacks) + new.stacks - stacks, 0)
        if stacks != new.stacks:
            self.kept.append(f"the newest {min(stacks, new.stacks)} of the frames of {new}")
            (self.added if new.stacks > stacks else self.dropped).append(f"{abs(new.stacks - stacks)} older frames")
        before, now = old.size // stacks, new.size // new.stacks
        if old.kind == "image":
            frame = SensorMatch.unblended(j, self._pixel_places(old, stacks, new, change))
        else:
            rays = self._ray_match(before, now, j, change, None if is_flag is None else is_flag[-before:])
            frame = rays or SensorMatch.unblended(j, self._places(before, now, change, f"values of {new}"))
        places, others = (_crossed(frames, each, now) for each in (frame.places, frame.others))
        return SensorMatch(j, places, others, np.tile(frame.share, stacks))

    def _pixel_places(self, old: SensorSpec, stacks: int, new: SensorSpec, change: SensorChange) -> np.ndarray:
        before, now = old.shape[0] // stacks, new.shape[0] // new.stacks
        channels = self._places(before, now, change, f"channels of {new}")
        if new.is_camera and now == 1:  # Grey stands in for every colour.
            channels[:] = 0
        rows, columns = (((np.arange(a) + 0.5) * b / a).astype(int) for a, b in zip(old.shape[1:], new.shape[1:]))  # noqa: B905
        if old.shape[1:] != new.shape[1:]:
            self.guesses.append(f"{new} shows the same view as before, at another resolution")
        return _crossed(channels, _crossed(rows, columns, new.shape[2]), new.shape[1] * new.shape[2])

    def _ray_match(
        self, before: int, now: int, j: int, change: SensorChange, is_flag: np.ndarray | None
    ) -> SensorMatch | None:
        """Return the match within one frame, or None if this is no ray sensor."""
        new = self.new.sensors[j]
        is_told = change.tags is not None or change.old_tags is not None
        formerly = layouts_of(before, change.old_tags, is_flag)
        has_ray_pattern = is_flag is not None and any(
            each.rays > 1 and each.tags and not is_flag[each.width - 1 :: each.width].any() for each in formerly
        )
        is_named_so = re.search(r"Ray|RAY|(?<![a-zA-Z])ray", new.name)
        if not (is_told or is_named_so or has_ray_pattern) or (before == now and not _is_edited(change)):
            return None
        if (pair := likeliest_change(formerly, layouts_of(now, change.tags))) is None:
            if is_told:
                raise self._error(
                    f"a frame of {new} had {before} values and has {now}. With these tags and old_tags, that is no odd "
                    "number of rays with two values more than they have tags."
                )
            return None
        old, layout = pair
        rays, share = nearest_rays(old.rays, layout.rays, change.ray_spacing, change.alternating)
        if change.tags is None:
            spread = "" if old.rays == layout.rays or change.ray_spacing else ", over the same Max Ray Degrees"
            self.guesses.append(f"{new} had {old} and has {layout}{spread}")
        if old.rays != layout.rays:
            used = min(old.rays, layout.rays)
            self.kept.append(f"{used} rays of {new}{', blended from the nearest angles' * bool(share.any())}")
            self.added += [f"{layout.rays - used} rays"] * (layout.rays > used)
            self.dropped += [f"{old.rays - used} rays"] * (old.rays > used)
        tags = self._places(old.tags, layout.tags, change, f"tags of {new}")
        places, others = (
            _crossed(each, np.append(tags, [layout.tags, layout.tags + 1]), layout.width) for each in rays
        )
        return SensorMatch(j, places, others, share.repeat(old.width))

    def _branch_places(self) -> np.ndarray:
        before, now, edit = self.old.actions.branches, self.new.actions.branches, self._changes.branches
        shorter, longer = sorted((before, now), key=len)
        if not (edit.added or edit.removed) and longer[: len(shorter)] != shorter:
            # The branches' sizes may show that one was put in or taken out before the end.
            for place in (i for i in range(len(longer)) if longer[:i] + longer[i + 1 :] == shorter):
                edit = Edit(added=[place]) if longer is now else Edit(removed=[place])
            if edit.added or edit.removed:
                self.guesses.append(f"branch {(edit.added or edit.removed or [])[0]} was put in or taken out")
        return self._places(len(before), len(now), edit, "branches")

    def _choice_places(self) -> np.ndarray:
        before, now = self.old.actions.branches, self.new.actions.branches
        for name in self._changes.choices.keys() - {str(each) for each in self.branches if each != GONE}:
            raise self._error(f"choices has {name[:100]!r}, which is not the number of a branch that was kept.")
        parts = [np.zeros(0, int)]
        for size, branch in zip(before, self.branches.tolist(), strict=True):
            own = np.full(size, GONE)
            if branch != GONE:
                edit = self._changes.choices.get(str(branch), Edit())
                own = self._places(size, now[branch], edit, f"choices of branch {branch}")
            parts.append(np.where(own == GONE, GONE, own + sum(now[:branch])))
        return np.concatenate(parts)


def _is_edited(change: SensorChange) -> bool:
    return bool(change.added or change.removed) or change.tags != change.old_tags


def _is_in_place(places: np.ndarray) -> bool:
    return np.array_equal(places, np.arange(len(places)))


def _stacks_of_unnamed(old: SensorSpec, new: SensorSpec) -> int:
    """Guess the frames of a sensor whose name is unknown: either their size or their number is as it is now."""
    frame = new.shape[0] // new.stacks
    if new.stacks > 1 and old.shape[0] % frame == 0:
        return old.shape[0] // frame
    return new.stacks if old.shape[0] % new.stacks == 0 else 1


def _crossed(outer: np.ndarray, inner: np.ndarray, stride: int) -> np.ndarray:
    """Return the flat places in a table whose rows have moved to `outer`, and whose columns have moved to `inner`."""
    return np.where((outer[:, None] == GONE) | (inner == GONE), GONE, outer[:, None] * stride + inner).ravel()
