"""Real files from Unity and from users, against what the official loader makes of them."""

import json

import pytest

from brainforge.config.loading import load_settings
from support.cli import call


@pytest.fixture
def samples(shared):
    folder = shared / "samples" / "configs"
    expected = json.loads((folder / "resolved.json").read_bytes())
    return {folder / name: resolved for name, resolved in expected.items()}


@pytest.fixture
def accepted(samples):
    accepted = {path: resolved for path, resolved in samples.items() if "refused" not in resolved}
    assert len(accepted) > 50
    return accepted


def official_part(ours, theirs):
    """Our settings without the extra keys. Maps of names must still hold the same names."""
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return ours
    is_section = theirs.keys() & {
        "behaviors",
        "max_steps",
        "batch_size",
        "normalize",
        "memory_size",
    }
    return {
        key: official_part(value, theirs.get(key))
        for key, value in ours.items()
        if key in theirs or not is_section
    }


def test_files_resolve_as_in_the_official_loader(accepted):
    for path, expected in accepted.items():
        assert official_part(load_settings(path).resolved(), expected) == expected, path


def test_every_sample_passes_check_and_prints_a_form_that_loads_the_same(samples, tmp_path):
    for path in samples:
        printed = call(tmp_path, "check", path)
        assert printed.code == 0, printed.err
        (tmp_path / "printed.yaml").write_text(printed.out)
        assert load_settings(tmp_path / "printed.yaml").resolved() == load_settings(path).resolved()
