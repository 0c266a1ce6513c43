"""`manyenv.record_video`."""

import contextlib
import itertools
import math
import os
import weakref
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from manyenv.core.argument_checks import positive
from manyenv.core.errors import Unsupported
from manyenv.core.extras import import_extra
from manyenv.core.values import on_host
from manyenv.pool.arguments import read_env_ids
from manyenv.pool.engine import Engine
from manyenv.pool.pool import Pool, engine_of
from manyenv.pool.runners.video import FrameSink, VideoRunner

_USER = "record_video()"


class Recorder:
    """A recording under way.

    Attributes:
        paths: The videos that are finished.
    """

    def __init__(self, engine: Engine, sinks: dict[int, FrameSink], paths: list[Path]) -> None:
        # Weakly, so that the files are finished when the pool is dropped.
        self._engine, self._sinks = weakref.ref(engine), sinks
        self.paths = paths

    def stop(self) -> None:
        """Finish the videos under way, and record no more. Closing the pool does so too."""
        engine = self._engine()
        if engine and not engine.closed and (runner := engine.find(VideoRunner)):
            engine.exclusively("stop()", lambda: runner.stop(self._sinks))


def record_video(
    envs: Pool,
    folder: str | os.PathLike,
    env_ids: Any = (0,),
    *,
    every: int = 1,
    fps: float | None = None,
) -> Recorder:
    """Write an MP4 of each episode of some rows, from their next reset on. No other row renders.

    Args:
        envs: A pool with `render_mode="rgb_array"`. Call this before any adapter.
        folder: Gets the files `env<row>-episode<number>.mp4`. None is overwritten.
        env_ids: The rows.
        every: Record only one episode in this many, starting with the first.
        fps: Frames a second; by default, the env's own rate.
    """
    engine = engine_of(envs, _USER, owns=False)
    av = import_extra("av", "video", _USER)
    if envs.render_mode != "rgb_array":
        raise ValueError(f"video needs render_mode='rgb_array', not {envs.render_mode!r}")
    rate = envs.metadata.get("render_fps") or 30 if fps is None else fps
    if not 0 < rate < math.inf:
        raise ValueError(f"fps must be finite and above 0, got {rate}")
    rows, paths = read_env_ids(env_ids, envs.num_envs).tolist(), list[Path]()
    Path(folder).mkdir(parents=True, exist_ok=True)
    fraction = Fraction(float(rate)).limit_denominator(100)
    settings = av, Path(folder), positive("every", every), fraction
    sinks: dict[int, FrameSink] = {row: _VideoFiles(row, paths, *settings) for row in rows}
    runner = engine.find(VideoRunner) or _add_runner(engine)
    engine.run_idle(_USER, lambda _: runner.start(sinks))
    return Recorder(engine, sinks, paths)


def _add_runner(engine: Engine) -> VideoRunner:
    engine.require("masked_reset", _USER)
    if engine.source.traits.resets_before_render:
        raise Unsupported(
            f"{_USER} cannot get an episode's last frame from a {engine.source.name} that "
            "resets in the same step: build that vector env with another autoreset_mode"
        )
    return engine.add_runner(_USER, lambda inner, buffers: VideoRunner(inner, buffers, engine.ops))


class _VideoFiles:
    """One row's episodes. Frames are encoded as they come, so a long episode takes no memory."""

    def __init__(
        self, row: int, paths: list[Path], av: Any, folder: Path, every: int, rate: Fraction
    ) -> None:
        self._row, self._paths, self._av = row, paths, av
        self._folder, self._every, self._rate = folder, every, rate
        self._episode = -1
        self._file: Any = None
        self.recording = False

    def begin(self) -> None:
        self._episode += 1
        self.recording = self._episode % self._every == 0

    def add(self, frame: Any) -> None:
        pixels = np.asarray(on_host(frame))
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3:
            raise ValueError(
                f"env {self._row} must render uint8 of shape (height, width, 3), "
                f"got {pixels.dtype} of shape {pixels.shape}"
            )
        # The encoding that every player knows needs even sides.
        pixels = np.pad(pixels, [(0, side % 2) for side in pixels.shape[:2]] + [(0, 0)], "edge")
        if self._file is None:
            self._open(*pixels.shape[:2])
        self._file.mux(self._stream.encode(self._av.VideoFrame.from_ndarray(pixels, "rgb24")))

    def _open(self, height: int, width: int) -> None:
        stem = f"env{self._row}-episode{self._episode}"
        for n in itertools.count():
            self._path = self._folder / (f"{stem}-{n}.mp4" if n else f"{stem}.mp4")
            # Claimed at once: the encoder writes late, and another pool may share the folder.
            with contextlib.suppress(FileExistsError):
                self._path.touch(exist_ok=False)
                break
        self._file = self._av.open(str(self._path), "w")
        self._stream = self._file.add_stream("libx264", self._rate, {"preset": "veryfast"})
        self._stream.height, self._stream.width, self._stream.pix_fmt = height, width, "yuv420p"

    def end(self) -> None:
        file, self._file, self.recording = self._file, None, False
        if file is not None:
            with file:
                file.mux(self._stream.encode(None))
            self._paths.append(self._path)
