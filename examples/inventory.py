"""Inventory control: a shop orders stock each morning, against demand that peaks at the weekend.

python examples/inventory.py
manyenv run examples.inventory:Inventory --num-envs 1024
"""

import numpy as np
from gymnasium import spaces

import manyenv

BUSYNESS = (0.8, 0.8, 0.9, 1.0, 1.2, 1.6, 1.4)  # Monday to Sunday.


class Inventory(manyenv.CompiledEnv):
    metadata = {"render_modes": ["ansi"], "render_fps": 4}
    max_episode_steps = 100

    # Parameters: a default makes one, and `env_kwargs` or `set_attr` changes it.
    price: float = 2.0
    cost: float = 1.0
    holding_cost: float = 0.05

    # State. Arrays are sized in `__init__`, since their shapes depend on its arguments.
    day: int
    missed: int
    stock: np.ndarray
    on_the_way: np.ndarray  # Row d arrives in d + 1 days.

    def __init__(self, products: int = 4, lead_time: int = 2, capacity: int = 50, **parameters):
        super().__init__(**parameters)
        self.capacity = capacity
        self.mean_demand = np.linspace(1.0, 3.0, products)  # A table that all envs share.
        self.stock = manyenv.array(products, dtype=np.int64)
        self.on_the_way = manyenv.array((lead_time, products), dtype=np.int64)
        self.action_space = spaces.MultiDiscrete([6] * products)
        self.observation_space = spaces.Dict(
            stock=spaces.Box(0, capacity, (products,)),
            on_the_way=spaces.Box(0, 5, (lead_time, products)),
            day=spaces.Discrete(7),
        )

    def start(self) -> None:
        self.day = self.np_random.integers(7)
        self.missed = 0
        self.on_the_way[:] = 0
        for product in range(len(self.stock)):
            self.stock[product] = self.np_random.integers(self.capacity // 4 + 1)

    def advance(self, order: np.ndarray) -> tuple[float, bool]:
        profit = 0.0
        self.missed = 0
        for product in range(len(self.stock)):
            self.deliver(product, order[product])
            sold = self.sell(product)
            profit += self.price * sold - self.cost * order[product]
            profit -= self.holding_cost * self.stock[product]
        self.day = (self.day + 1) % 7
        return profit, False

    def deliver(self, product: int, ordered: int) -> None:
        self.stock[product] = min(self.stock[product] + self.on_the_way[0, product], self.capacity)
        for days in range(1, len(self.on_the_way)):
            self.on_the_way[days - 1, product] = self.on_the_way[days, product]
        self.on_the_way[-1, product] = ordered

    def sell(self, product: int) -> int:
        demand = self.np_random.poisson(self.mean_demand[product] * BUSYNESS[self.day])
        sold = min(demand, self.stock[product])
        self.stock[product] -= sold
        self.missed += demand - sold
        return sold

    def observe(self) -> dict:
        return {"stock": self.stock, "on_the_way": self.on_the_way, "day": self.day}

    def info(self) -> dict:
        return {"missed_sales": self.missed}

    def render(self) -> str:
        return "\n".join(f"product {i}: {'#' * count}" for i, count in enumerate(self.stock))


def order_up_to(level: int, observations: dict) -> np.ndarray:
    """Order what brings each product's stock, counting what is on the way, up to `level`."""
    position = observations["stock"] + observations["on_the_way"].sum(axis=1)
    return np.clip(level - position, 0, 5).astype(np.int64)


if __name__ == "__main__":
    manyenv.check(Inventory)
    with manyenv.make(Inventory, 1024, episode_stats=True) as envs:
        for level in (4, 8, 12, 20):
            observations, _ = envs.reset(seed=0)
            for _ in range(Inventory.max_episode_steps):
                observations, _, _, _, info = envs.step(order_up_to(level, observations))
            print(f"order up to {level:2}: mean profit {info['episode']['r'].mean():.1f}")
