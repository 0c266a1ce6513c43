from pathlib import Path

import gymnasium
import pytest

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    # Gymnasium's own envs leave MUJOCO_LOG.TXT wherever they run.
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fast(make):
    """A pool that is sure not to have fallen back to Python."""

    def build(*args, **kwargs):
        envs = make(*args, **kwargs)
        assert "MuJoCo" in repr(envs)
        return envs

    return build


@pytest.fixture
def reference():
    """Gymnasium's envs: a count of them, or one for each dict of arguments."""

    def build(env_id, rows, mode="NextStep", **shared):
        rows = [{}] * rows if isinstance(rows, int) else rows
        factories = [lambda own=own: gymnasium.make(env_id, **shared, **own) for own in rows]
        return gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode)

    return build


@pytest.fixture
def edited_xml(tmp_path):
    def edit(name, *changes):
        text = (ASSETS / name).read_text()
        for old, new in changes:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return edit
