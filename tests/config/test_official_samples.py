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


def without_our_keys(data):
    if not isinstance(data, dict):
        return data
    return {
        key: without_our_keys(value)
        for key, value in data.items()
        if key != "discrete_observations"
    }


def test_files_resolve_as_in_the_official_loader(accepted):
    for path, expected in accepted.items():
        resolved = without_our_keys(load_settings(path).resolved())
        assert {section: resolved[section] for section in expected} == expected, path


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
