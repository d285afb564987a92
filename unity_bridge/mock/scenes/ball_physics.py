"""A ball on a tilting cube, fitted to recordings from real Unity.

Quaternions are x, y, z, w, and positions are from the cube's centre.
"""

import math

import numpy as np

from unity_bridge.mock.compiled import compiled

TICK = 0.02
HALF_SIDE = 2.5
TILT_LIMIT = 0.25  # This limits a quaternion's component, and is about 29 degrees.
FRICTION = 0.6
ANGULAR_DRAG = 0.01
CONTACT_DISTANCE = 0.02  # This is the sum of both colliders' contact offsets.
OVERLAP_REMOVED = 0.8  # Each tick removes this share of an overlap, by changing only the position.
X, Z = 0, 2

Vector = tuple[float, float, float]


@compiled
def turn(rotation: np.ndarray, axis: int, degrees: float) -> None:
    """Rotate a platform's quaternion in place, about its own x or z axis."""
    half = math.radians(degrees) / 2
    sine, cosine = math.sin(half), math.cos(half)
    x, y, z, w = rotation[0], rotation[1], rotation[2], rotation[3]
    dx, dz = (sine, 0.0) if axis == X else (0.0, sine)
    rotation[0] = x * cosine + w * dx + y * dz
    rotation[1] = y * cosine + z * dx - x * dz
    rotation[2] = z * cosine + w * dz - y * dx
    rotation[3] = w * cosine - x * dx - z * dz


@compiled
def tilt(rotations: np.ndarray, actions: np.ndarray) -> None:
    """Turn each platform by up to 2 degrees about z and about x, unless it has reached the limit."""
    for agent in range(len(rotations)):
        for index, axis in enumerate((Z, X)):
            degrees = 2 * min(max(actions[agent, index], -1.0), 1.0)
            lean = rotations[agent, axis]
            if (degrees > 0 and lean < TILT_LIMIT) or (degrees < 0 and lean > -TILT_LIMIT):
                turn(rotations[agent], axis, degrees)


@compiled
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def _plus(a: Vector, factor: float, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@compiled
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def _rotate(axis: Vector, w: float, v: Vector) -> Vector:
    return _plus(v, 2.0, _cross(axis, _plus(_cross(axis, v), w, v)))


@compiled
def _contact(rotation: np.ndarray, position: Vector) -> tuple[Vector, float]:
    """Return the direction and the distance from the cube's closest point to the ball's centre."""
    axis, w = (rotation[0], rotation[1], rotation[2]), rotation[3]
    x, y, z = _rotate(axis, -w, position)
    side = HALF_SIDE
    outward = (x - min(max(x, -side), side), y - min(max(y, -side), side), z - min(max(z, -side), side))
    distance = math.sqrt(_dot(outward, outward))
    if distance == 0:  # A fast tilt can put a small ball's centre inside the cube.
        return _rotate(axis, w, (0.0, 1.0, 0.0)), y - side
    return _rotate(axis, w, _plus((0.0, 0.0, 0.0), 1 / distance, outward)), distance


@compiled
def advance(rotations: np.ndarray, balls: np.ndarray, radii: np.ndarray, gravity: float) -> None:
    """Move the balls in place by one tick of semi-implicit Euler.

    A row of `balls` holds position, velocity and spin. The mass cancels out.
    """
    for agent in range(len(balls)):
        ball, radius = balls[agent], radii[agent]
        position = (ball[0], ball[1], ball[2])
        velocity = (ball[3], ball[4] - gravity * TICK, ball[5])
        spin = _plus((0.0, 0.0, 0.0), 1 - ANGULAR_DRAG * TICK, (ball[6], ball[7], ball[8]))
        normal, distance = _contact(rotations[agent], position)
        gap = distance - radius
        if gap < CONTACT_DISTANCE:
            # The cube is teleported, so its surface has no velocity of its own.
            push = max(-_dot(velocity, normal) - max(gap, 0.0) / TICK, 0.0)
            velocity = _plus(velocity, push, normal)
            slip = _plus(_plus(velocity, -_dot(velocity, normal), normal), -radius, _cross(spin, normal))
            speed = math.sqrt(_dot(slip, slip))
            if speed > 0:
                grip = min(2 / 7, FRICTION * push / speed)  # Removing 2/7 of the slip makes a solid sphere roll.
                velocity = _plus(velocity, -grip, slip)
                spin = _plus(spin, 2.5 * grip / radius, _cross(normal, slip))
            position = _plus(position, OVERLAP_REMOVED * max(-gap, 0.0), normal)
        position = _plus(position, TICK, velocity)
        for axis in range(3):
            ball[axis], ball[3 + axis], ball[6 + axis] = position[axis], velocity[axis], spin[axis]


@compiled
def fallen(balls: np.ndarray) -> np.ndarray:
    """Return the indices of the balls that have left their platforms."""
    rows, count = np.empty(len(balls), np.int64), 0
    for agent in range(len(balls)):
        if balls[agent, 1] < -2 or abs(balls[agent, 0]) > 3 or abs(balls[agent, 2]) > 3:
            rows[count] = agent
            count += 1
    return rows[:count]
