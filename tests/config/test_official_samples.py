"""Real files from Unity and from users, against what the official loader makes of them."""

import json

import pytest
import yaml

from brainforge.config.errors import UserError
from brainforge.config.loading import load_settings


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


def test_resolved_settings_load_again_unchanged(accepted, tmp_path):
    saved = tmp_path / "configuration.yaml"
    for path in accepted:
        resolved = load_settings(path).resolved()
        saved.write_text(yaml.safe_dump(resolved))
        assert load_settings(saved).resolved() == resolved, path


def test_flat_files_of_old_releases_are_refused_as_such(samples):
    refused = [path for path, resolved in samples.items() if "refused" in resolved]
    assert refused
    for path in refused:
        with pytest.raises(UserError, match=r"ML-Agents 0\.16"):
            load_settings(path)
