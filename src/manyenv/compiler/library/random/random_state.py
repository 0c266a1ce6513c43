"""`np.random.RandomState`, and the functions of `np.random` that are not its bound methods."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy import fusing
from manyenv.compiler.library.primitives import allocate, cast, load, new, row_generator, store
from manyenv.compiler.library.random import mersenne_twister, sampling
from manyenv.compiler.library.random.arguments import LONG, draw, non_negative
from manyenv.compiler.library.random.callback import call_back_for
from manyenv.compiler.library.random.distributions import Distributions, reals, standard_uniform
from manyenv.compiler.library.random.integers import integers, masked
from manyenv.compiler.library.random.mersenne_twister import KEY_WORDS, POSITION, STATE_WORDS
from manyenv.compiler.library.random.seed_sequence import system_entropy, words_of
from manyenv.compiler.library.registry import methods_of, models, specialized

GLOBAL = np.random.mtrand._rand  # noqa: SLF001


def _word(seed: Any) -> Any:
    if not 0 <= seed <= 0xFFFFFFFF:
        raise ValueError("Seed must be between 0 and 2**32 - 1")
    return cast(seed, np.uint32)


@specialized
def _seed(state: Any, seed: Any) -> None:
    if seed is None:
        mersenne_twister.seed_with_words(state, words_of(system_entropy()))
        return
    if isinstance(seed, int | np.integer):
        mersenne_twister.seed_with_word(state, _word(seed))
        return
    given = np.asarray(seed)
    if given.size == 0:
        raise ValueError("Seed must be non-empty")
    if given.ndim != 1 or given.dtype.kind not in "biu":
        raise NotImplementedError("the seed is neither an integer nor a sequence of them")
    if isinstance(seed, np.ndarray) and len(given) == 1:
        mersenne_twister.seed_with_word(state, _word(load(given, 0)))
        return
    words = allocate(given.shape, np.uint32)
    for i in range(len(given)):
        store(words, _word(load(given, i)), i)
    mersenne_twister.seed_with_words(state, words)


def _twister_of(rng: Any) -> Any:
    if not isinstance(rng._bits_, np.random.MT19937):
        raise NotImplementedError("its bit generator is not MT19937")
    return rng._bits_


@methods_of(np.random.RandomState)
class RandomState(Distributions):
    def __new__(cls, seed: Any = None) -> Any:
        if isinstance(seed, np.random.BitGenerator):
            bits = seed
        else:
            state = allocate((STATE_WORDS,), np.uint32)
            _seed(state, seed)
            bits = new(np.random.MT19937, _state_=state, _seed_seq_=None)
        return new(cls, _bits_=bits, _has_gauss_=0, _gauss_=0.0)

    def seed(self: Any, seed: Any = None) -> None:
        bits = _twister_of(self)
        _seed(bits._state_, seed)
        bits._seed_seq_, self._has_gauss_, self._gauss_ = None, 0, 0.0

    def get_state(self: Any) -> Any:
        state = _twister_of(self)._state_
        position = cast(load(state, POSITION), int)
        return "MT19937", state[:KEY_WORDS].copy(), position, self._has_gauss_, self._gauss_

    def set_state(self: Any, state: Any) -> None:
        if not isinstance(state, tuple):
            raise NotImplementedError("the state is not a tuple")
        name, key, position, has_gauss, gauss = (*state, 0, 0.0) if len(state) == 3 else state
        if name != "MT19937":
            raise ValueError("set_state can only be used with legacy MT19937 state instances.")
        words = _twister_of(self)._state_
        words[:KEY_WORDS], words[POSITION] = key, position
        self._has_gauss_, self._gauss_ = int(has_gauss), float(gauss)

    def random_sample(self, size: Any = None) -> Any:
        return draw(standard_uniform, self, size, np.float64)

    random = random_sample

    def rand(self, *shape: int) -> Any:
        return draw(standard_uniform, self, shape if len(shape) else None, np.float64)

    def randn(self, *shape: int) -> Any:
        return reals(self, "standard_normal", shape if len(shape) else None)

    def randint(self: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return integers(masked, self._bits_, low, high, size, dtype, False)

    def random_integers(self: Any, low: Any, high: Any = None, size: Any = None) -> Any:
        if high is None:
            low, high = 1, low
        return integers(masked, self._bits_, low, int(high) + 1, size, LONG, False)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        return sampling.choice(self, a, size, replace, p, 0, True)

    def shuffle(self: Any, x: Any) -> None:
        sampling.shuffle(self._bits_, x, 0)

    def permutation(self: Any, x: Any) -> Any:
        return sampling.permutation(self._bits_, x, 0, LONG)

    def standard_normal(self, size: Any = None) -> Any:
        return reals(self, "standard_normal", size)

    def standard_exponential(self, size: Any = None) -> Any:
        return reals(self, "standard_exponential", size)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return reals(self, "standard_gamma", size, (shape, "shape", non_negative))

    @staticmethod
    def to_fields(obj: Any) -> dict[str, Any]:
        state = obj.get_state(legacy=False)
        return {
            "_bits_": obj._bit_generator,  # noqa: SLF001
            "_has_gauss_": state["has_gauss"],
            "_gauss_": state["gauss"],
        }

    @staticmethod
    def from_fields(cls: Any, fields: dict[str, Any], into: Any) -> Any:
        obj, bits = cls.__new__(cls) if into is None else into, fields["_bits_"]
        np.random.RandomState.__init__(obj, bits)
        obj.set_state(
            {**bits.state, "has_gauss": fields["_has_gauss_"], "gauss": fields["_gauss_"]}
        )
        return obj


call_back_for(
    RandomState,
    np.random.RandomState,
    "bytes f hypergeometric logseries multinomial multivariate_normal negative_binomial "
    "noncentral_chisquare noncentral_f tomaxint vonmises wald zipf",
)
if fusing.FUSES:
    # Which of their several products were fused is the C compiler's choice.
    call_back_for(
        RandomState,
        np.random.RandomState,
        "beta chisquare dirichlet gamma lognormal normal randn standard_cauchy standard_gamma "
        "standard_normal standard_t",
    )


@models(np.random.seed)
def seed(seed: Any = None) -> None:
    row_generator(GLOBAL).seed(seed)


@models(np.random.ranf, np.random.sample)
def sample(size: Any = None) -> Any:
    return row_generator(GLOBAL).random_sample(size)
