"""One tick of rigid bodies on a floor, in PhysX's order: drag, contacts, and then motion."""

import math
from typing import Any

import numpy as np

from unity_bridge.mock.compiled import compiled, inlined

TICK = 0.02
CONTACT_DISTANCE = 0.02  # This is the sum of two colliders' contact offsets in Unity.
OVERLAP_REMOVED = 0.8  # Each tick removes this share of an overlap, by changing only the positions.
BOUNCE_THRESHOLD = 2.0  # As in Unity, slower impacts do not bounce.
ITERATIONS = 6
MAX_CONTACTS = 256  # An arena's further contacts wait for the next tick.
NORMAL_X, NORMAL_Z, GAP, TARGET, PUSH, GRIP = range(6)  # These are the columns of a contact.


@compiled
def drive(bodies: np.ndarray, arenas: np.ndarray, slots: np.ndarray, commands: np.ndarray) -> None:
    """Push and then turn some bodies. A command is a change of speed to the right and ahead, and a turn in degrees."""
    for row in range(len(arenas)):
        body, right, ahead = bodies[arenas[row], slots[row]], commands[row, 0], commands[row, 1]
        x, z, turn = body["forward_x"], body["forward_z"], math.radians(commands[row, 2])
        body["disturbed"] = turn != 0 or body["disturbed"]
        body["speed_x"] += ahead * x + right * z
        body["speed_z"] += ahead * z - right * x
        body["forward_x"] = x * math.cos(turn) + z * math.sin(turn)
        body["forward_z"] = z * math.cos(turn) - x * math.sin(turn)


@inlined
def to_local(body: Any, x: Any, z: Any) -> tuple[Any, Any]:
    """Return a vector's parts to the body's right and ahead of it. It takes one body, or an array of them."""
    return x * body["forward_z"] - z * body["forward_x"], x * body["forward_x"] + z * body["forward_z"]


@compiled
def _reach(box: np.void, x: float, z: float) -> float:
    """Return how far a box extends from its centre along a unit vector."""
    right, ahead = to_local(box, x, z)
    return (abs(right) * box["width"] + abs(ahead) * box["length"]) / 2


@compiled
def _between_boxes(first: np.void, second: np.void) -> tuple[float, float, float]:
    """Return the axis that best separates two boxes, and their gap along it."""
    offset_x, offset_z = second["x"] - first["x"], second["z"] - first["z"]
    best = 0.0, 0.0, -math.inf
    for box in (first, second):
        for x, z in ((box["forward_x"], box["forward_z"]), (box["forward_z"], -box["forward_x"])):
            apart = offset_x * x + offset_z * z
            gap = abs(apart) - _reach(first, x, z) - _reach(second, x, z)
            if gap > best[2]:
                best = (x, z, gap) if apart >= 0 else (-x, -z, gap)
    return best


@compiled
def _to_circle(body: np.void, circle: np.void) -> tuple[float, float, float]:
    """Return the direction from a body's closest point to a circle, and their gap."""
    right, ahead = to_local(body, circle["x"] - body["x"], circle["z"] - body["z"])
    out_right, out_ahead = abs(right) - body["width"] / 2, abs(ahead) - body["length"] / 2
    distance = math.hypot(max(out_right, 0.0), max(out_ahead, 0.0))
    if distance > 0:
        out_right, out_ahead = max(out_right, 0.0) / distance, max(out_ahead, 0.0) / distance
    elif out_right > out_ahead:  # The circle's centre is inside the box, and leaves by the nearest side.
        distance, out_right, out_ahead = out_right, 1.0, 0.0
    else:
        distance, out_right, out_ahead = out_ahead, 0.0, 1.0
    right, ahead = math.copysign(out_right, right), math.copysign(out_ahead, ahead)
    x, z = body["forward_x"], body["forward_z"]
    return ahead * x + right * z, ahead * z - right * x, distance - body["radius"] - circle["radius"]


@compiled
def separation(first: np.void, second: np.void) -> tuple[float, float, float]:
    """Return the normal from the first body to the second, and their gap, which is negative if they overlap."""
    if second["radius"] > 0:
        return _to_circle(first, second)
    if first["radius"] > 0:
        x, z, gap = _to_circle(second, first)
        return -x, -z, gap
    return _between_boxes(first, second)


@compiled
def _may_touch(first: np.void, second: np.void) -> bool:
    if not (first["active"] and second["active"]) or min(first["mass"], second["mass"]) == math.inf:
        return False
    if first["bottom"] >= second["top"] or second["bottom"] >= first["top"]:
        return False
    sizes = first["width"] + first["length"] + second["width"] + second["length"]
    reach = sizes / 2 + first["radius"] + second["radius"] + CONTACT_DISTANCE
    return abs(first["x"] - second["x"]) < reach and abs(first["z"] - second["z"]) < reach


@compiled
def _slow_down(body: np.void) -> bool:
    """Apply drag and the floor's friction, and return whether the body's contacts may have changed."""
    was_disturbed, body["disturbed"] = body["disturbed"], False
    if not body["active"] or (body["speed_x"] == 0 and body["speed_z"] == 0):
        return was_disturbed
    speed = math.hypot(body["speed_x"], body["speed_z"])
    kept = max(1 - body["drag"] * TICK - body["floor_friction"] * TICK / speed, 0.0)
    body["speed_x"] *= kept
    body["speed_z"] *= kept
    return True


@compiled
def _parting_speed(first: np.void, second: np.void, x: float, z: float) -> float:
    return (second["speed_x"] - first["speed_x"]) * x + (second["speed_z"] - first["speed_z"]) * z


@compiled
def _first_share(first: np.void, second: np.void) -> float:
    """Return the share of a correction that the first body takes. A body of infinite mass takes none."""
    return (1 / first["mass"]) / (1 / first["mass"] + 1 / second["mass"])


@compiled
def _part(first: np.void, second: np.void, x: float, z: float) -> None:
    """Change the second body's velocity relative to the first's by this vector, and keep their momentum."""
    share = _first_share(first, second)
    first["speed_x"] -= share * x
    first["speed_z"] -= share * z
    second["speed_x"] += (1 - share) * x
    second["speed_z"] += (1 - share) * z


@compiled
def _resolve(arena: np.ndarray, pairs: np.ndarray, contacts: np.ndarray) -> None:
    """Stop bodies from moving into each other, by sequential impulses with Coulomb's friction (Catto 2006)."""
    for _ in range(ITERATIONS):
        for index in range(len(pairs)):
            first, second, contact = arena[pairs[index, 0]], arena[pairs[index, 1]], contacts[index]
            x, z = contact[NORMAL_X], contact[NORMAL_Z]
            push = max(contact[PUSH] + contact[TARGET] - _parting_speed(first, second, x, z), 0.0)
            limit = push * min(first["friction"], second["friction"])
            grip = min(max(contact[GRIP] - _parting_speed(first, second, z, -x), -limit), limit)
            more_push, more_grip = push - contact[PUSH], grip - contact[GRIP]
            _part(first, second, more_push * x + more_grip * z, more_push * z - more_grip * x)
            contact[PUSH], contact[GRIP] = push, grip
    for index in range(len(pairs)):
        first, second, contact = arena[pairs[index, 0]], arena[pairs[index, 1]], contacts[index]
        share, depth = _first_share(first, second), OVERLAP_REMOVED * max(-contact[GAP], 0.0)
        if depth > 1e-3:
            (first if share > 0 else second)["disturbed"] = True
        first["x"] -= share * depth * contact[NORMAL_X]
        first["z"] -= share * depth * contact[NORMAL_Z]
        second["x"] += (1 - share) * depth * contact[NORMAL_X]
        second["z"] += (1 - share) * depth * contact[NORMAL_Z]


@compiled
def _target_speed(first: np.void, second: np.void, x: float, z: float, gap: float) -> float:
    """Return the least speed at which two bodies in contact must part: a bounce, or just what closes their gap."""
    impact, bounce = -_parting_speed(first, second, x, z), max(first["bounce"], second["bounce"])
    return bounce * impact if bounce > 0 and impact > BOUNCE_THRESHOLD else -max(gap, 0.0) / TICK


@compiled
def step(bodies: np.ndarray, touching: np.ndarray) -> np.ndarray:
    """Move all arenas' bodies in place, and return a row of arena, lower slot and higher slot for each new contact."""
    count, slots = bodies.shape
    begun, new = np.empty((count * MAX_CONTACTS, 3), np.int64), 0
    pairs, contacts = np.empty((MAX_CONTACTS, 2), np.int64), np.empty((MAX_CONTACTS, 6))
    moves = np.empty(slots, np.bool_)
    for number in range(count):
        arena, found, solid = bodies[number], 0, 0
        for slot in range(slots):
            moves[slot] = _slow_down(arena[slot])
        for mover in range(slots):
            for other in range(slots if moves[mover] else 0):  # Two bodies at rest keep whatever contact they have.
                if moves[other] and other <= mover:
                    continue
                low, high = min(mover, other), max(mover, other)
                first, second = arena[low], arena[high]
                x, z, gap = separation(first, second) if _may_touch(first, second) else (0.0, 0.0, math.inf)
                touches = gap < CONTACT_DISTANCE and found < MAX_CONTACTS
                if touches and not touching[number, low, high]:
                    begun[new, 0], begun[new, 1], begun[new, 2] = number, low, high
                    new += 1
                touching[number, low, high] = touches
                found += touches
                if touches and first["solid"] and second["solid"]:
                    pairs[solid, 0], pairs[solid, 1] = low, high
                    for column, value in enumerate((x, z, gap, _target_speed(first, second, x, z, gap), 0.0, 0.0)):
                        contacts[solid, column] = value
                    solid += 1
        _resolve(arena, pairs[:solid], contacts)
        for slot in range(slots):
            arena[slot]["x"] += TICK * arena[slot]["speed_x"]
            arena[slot]["z"] += TICK * arena[slot]["speed_z"]
    return begun[:new]
