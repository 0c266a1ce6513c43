"""What Numba compiles compiles here too, as envs were written for it.

These are the entries of Numba's registries that the other tests of the library leave out.
"""

import linecache

import numpy as np
import pytest
from support.compiling import assert_same

HEAD = """import cmath, math, operator, numba, numpy as np, numpy.polynomial.polynomial as P
RECORD = np.dtype([("a", "f8"), ("b", "i8")])
def function(x, i, v, w, m, n, rng):
"""
GROUPS = {
    "views": """
        np.lib.stride_tricks.as_strided(v, (2,), (16,)); np.asarray_chkfinite(v); np.real(v); v.imag
        np.asfortranarray(m); np.broadcast_arrays(m, m[0]); np.hsplit(m, 3)[i]; np.vsplit(m, 3)[1]
        np.dsplit(m[None], 3)[1]; np.frombuffer(v, np.int32); np.atleast_2d(v, w); np.diff(v, i - 1)
        np.linalg.matrix_power(m, i); m.flags.contiguous; np.polynomial.polyutils.trimseq(n)
        [a.item() + b.item() for a, b in np.nditer((v, w))]
    """,
    "writes": """
        np.around(v, 2, w).copy(); np.dot(m, m[0], w[:3]).copy(); np.isneginf(v, v > 0)
        np.outer(v, w, np.empty((4, 4))); np.fill_diagonal(m, v, True); np.cbrt(v, w).copy()
        np.divmod(v, 0.3, v, w)[0].copy(); operator.itruediv(v, 3); operator.ixor(i, 5)
        rng.standard_exponential(2, np.float32, "inv"); rng.standard_gamma(x, 2, np.float32)
        [(r[i].__setitem__("b", 7), [e["b"] for e in r], r) for r in [np.zeros(3, RECORD)]]
        rng.noncentral_f(x, 2, x); rng.logseries(x); rng.permutation(m, 1)
    """,
    "called back": """
        np.argpartition(v, 1); np.corrcoef(v, w); np.ediff1d(v); np.histogram(v, 3); np.kaiser(i, x)
        np.nanpercentile(v, 30); np.select([v > 1], [w], 0.0); np.sinc(x); np.triu_indices(i)
        np.unwrap(v); np.linalg.cholesky(np.eye(2) + x); np.linalg.lstsq(m, m[0])[0]
        np.linalg.svd(m)[1]; np.linalg.slogdet(m)[1]; P.polyval(x, v); math.lgamma(x); b"abc"[i:]
    """,
    "polynomials": """
        P.Polynomial(n).coef; P.Polynomial(v, n[:2], w[:2]).domain; P.Polynomial(v).window[i - 1]
        P.Polynomial([x, 0, 0], [0, i], [1, 3]).coef; P.Polynomial(v.astype(np.float32)).coef
    """,
    "complex": """
        abs(complex(x, i)); ((x + 1j) / (1 + 2j)) ** 2; cmath.polar(x + 2j); cmath.rect(x, i).imag
        np.abs(np.exp(1j * v).mean()); (v + 1j * w)[i].conjugate(); np.angle(v + 1j * w)
        np.roots(v).real; np.abs(np.linalg.eigvals(m)); operator.iadd(np.zeros(4, complex), v)
    """,
    "numba's own": """
        numba.float32(x); list(numba.prange(i)); list(numba.literal_unroll((x, i)))
        numba.typed.List([x, 2.0])[i - 1]; len(numba.typed.Dict.empty(numba.int64, numba.float64))
        [(k.append(i), k[0]) for k in [numba.typed.List.empty_list(numba.float64)]]
    """,
    "ints that wrapped": """
        (i * 0x9E3779B97F4A7C15 + 1) & 0xFFFFFFFF; ((-i << 62) * 77 ^ i) % 2**63; (i * 9 - 40) % 12
        (i * 3 + x) % 8; (i * 2**40 + n) & 255; (i - 5) & -2; (i << i) % 4
    """,
}


def case(seed):
    rng = np.random.default_rng(seed)
    arrays = rng.random(4) * 2, rng.random(4), rng.random((3, 3)), rng.integers(0, 4, 4)
    return rng.random(), 1 + seed, *arrays, rng


@pytest.mark.parametrize("group", GROUPS)
def test_it_gives_what_python_gives(group):
    expressions = GROUPS[group].strip().replace("\n", ";").split(";")
    source = f"{HEAD}    return (\n" + "".join(f"{each},\n" for each in expressions) + ")\n"
    linecache.cache[group] = len(source), None, source.splitlines(True), group
    scope = {"__name__": "subset"}
    exec(compile(source, group, "exec"), scope)
    assert_same(scope["function"], case(0), case(1), native=False)
