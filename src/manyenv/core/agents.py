"""The ids and dicts by which envs of many agents, simulators and the poll interface name them."""

from collections.abc import Hashable
from typing import Any

Agent = Hashable
ByAgent = dict[Any, Any]
# The agent of an env that has only one.
ONLY_AGENT = "agent0"
# Among the flags by agent, the key for the whole env.
ALL = "__all__"
