"""Models of MuJoCo's Python bindings. Compiled code works in place on each row's own `MjData`.

No module here imports `mujoco` until the program has.
"""
