import pytest

from manyenv.core.extras import import_extra


def test_a_folder_does_not_pass_for_a_library(tmp_path, monkeypatch):
    (tmp_path / "no_such_library").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "manyenv\[some\]"'):
        import_extra("no_such_library", "some", "this test")
