"""JAX's threads do not survive a fork, so a program in the child would wait for them for ever."""

import os

_inherited = False


def is_child() -> bool:
    """Whether this process was forked from one that had made a sim."""
    return _inherited


def refuse_in_child() -> None:
    if _inherited:
        raise RuntimeError(
            "a sim cannot run in this forked process, since JAX's threads were not forked with it. "
            "Start the process with multiprocessing's 'spawn' method, and call to_jax() there."
        )


def _note_fork() -> None:
    global _inherited
    _inherited = True


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_note_fork)
