import textwrap

import pytest

from brainforge.config.errors import UserError
from brainforge.config.loading import load_settings


@pytest.fixture
def write(tmp_path):
    def write(text, name="game.yaml"):
        path = tmp_path / name
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def load(write):
    return lambda text, *args, **options: load_settings(write(text), *args, **options)


@pytest.fixture
def refusal(load):
    """The message with which a file is refused."""

    def refusal(*args, **options):
        with pytest.raises(UserError) as error:
            load(*args, **options)
        return str(error.value)

    return refusal
