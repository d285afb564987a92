"""A small 2D kit for games that are seen from above: bodies, their physics, ray sensors, and drawing.

The floor is Unity's x-z plane, and a positive angle turns from +z toward +x, which is to the right. All arenas of a
scene are stepped in one compiled call. Pymunk needs a Python call for each ray and each push, which alone limits
PushBlock to about 14,000 decisions a second, and it knows nothing of heights.
"""
