"""What a simulator may be told, beside `ValueError` and `TimeoutError`."""


class Closed(RuntimeError):
    """The learner has gone, and no further call can succeed."""


class Expired(RuntimeError):
    """The episode missed a deadline and was truncated. The simulator may start another."""


class Full(RuntimeError):
    """`max_episodes` episodes are under way already."""
