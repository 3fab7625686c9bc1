"""Reads a YAML file into plain data whose keys remember where they were written."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from brainforge.config.errors import UserError

logger = logging.getLogger(__name__)

LARGEST_FILE = 4 << 20

_ODD_SPACE = r"[\u2000-\u200a\u202f\u205f\u3000]"
_IN_LAYOUT = re.compile(rf"(?<![^\s:,\[{{-]){_ODD_SPACE}|{_ODD_SPACE}(?![^\s#:,\]}}])")
_INVISIBLE = re.compile(r"[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_CODE_FENCE = re.compile(r"^```\w*", re.MULTILINE)
_UNDECODED = "\N{REPLACEMENT CHARACTER}"


class WrittenKey(str):
    """A key from a file. It keeps its file and line through every merge, for messages."""

    origin: str
    has_warning = False


def respelled(key: str, spelling: str) -> str:
    """Return `key` under another name, with the same file and line."""
    if not isinstance(key, WrittenKey):
        return spelling
    renamed = WrittenKey(spelling)
    renamed.origin = key.origin
    return renamed


def as_if_written(data: Any) -> Any:
    """Copy settings given in Python, and mark their keys so that errors do not call them flags."""
    if isinstance(data, list):
        return [as_if_written(item) for item in data]
    if not isinstance(data, Mapping):
        return str(data) if isinstance(data, Path) else data
    written = {WrittenKey(key): as_if_written(value) for key, value in data.items()}
    for key in written:
        key.origin = "The configuration"
    return written


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the file's sections. Every value but null stays text, for its setting to interpret."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UserError(
                f"{path} is above {LARGEST_FILE >> 20} MiB, which is too large for a "
                "configuration. Give the path of a YAML file."
            )
        content = path.read_bytes()
        # Comments may be in any code page. Other text that does not decode is refused later.
        text = _clean_pasted(content.decode(json.detect_encoding(content), "replace"))
        if path.suffix.lower() == ".json":  # JSON is valid YAML, except for tabs.
            text = text.replace("\t", " ")
        data = _Loader(text, path).get_single_data()
    except OSError as error:
        raise UserError(
            f"Cannot read the configuration {path}: {error.strerror}. Give the path of a YAML file."
        ) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UserError(
            f"{path}, line {line}: YAML does not allow the character {chr(error.character)!r}. "
            "Delete it, or give the path of a YAML file."
        ) from error
    except yaml.MarkedYAMLError as error:
        raise UserError(_explain_syntax(error, path)) from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply to be a configuration.") from error
    if data is None:
        logger.warning("%s is empty, so it changes no setting.", path)
        return {}
    if not isinstance(data, dict):
        raise UserError(f"{path} is not a configuration. Start it with a key such as 'behaviors:'.")
    return data


def _clean_pasted(text: str) -> str:
    """Undo what copying from a web page does to text, and keep the lines where they are."""
    text = _CODE_FENCE.sub("", _INVISIBLE.sub("", text)).replace("\N{NO-BREAK SPACE}", " ")
    # A kind of space that occurs only within names is meant, as in a Japanese folder's.
    return text.translate(dict.fromkeys(map(ord, _IN_LAYOUT.findall(text)), " "))


def dump_yaml(data: dict[str, Any]) -> str:
    """Format what `read_yaml` returned as YAML, without quotes around its numbers."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers = {}  # noqa: RUF012


_Dumper.add_representer(WrittenKey, lambda dumper, key: dumper.represent_str(str(key)))


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self.path = path

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Look for repeats before `<<` is expanded, since overriding a merged key is legal.
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key_node, _ in node.value:
            key = self._key(key_node)
            if key in lines and key != "<<":
                message = "%s: %r is repeated, so all that it has on line %d is ignored."
                logger.warning(message, key.origin, key, lines[key])
            lines[key] = key_node.start_mark.line + 1
        return node

    def construct_section(self, node: yaml.MappingNode) -> dict[str, Any]:
        self.flatten_mapping(node)
        entries = {key.value: (key, value) for key, value in node.value}  # the last one wins
        return {self._key(key): self.construct_object(value) for key, value in entries.values()}

    def construct_text(self, node: Any) -> str:
        if _UNDECODED in (text := self.construct_scalar(node)):
            origin = _origin(self.path, node.start_mark)
            raise UserError(f"{origin}: {text!r} is not UTF-8 text. Save the file as UTF-8.")
        return text

    def construct_python_tag(self, kind: str, node: Any) -> Any:
        """Read the data of a Python object, as ML-Agents 0.25 wrote some, and call nothing."""
        if isinstance(node, yaml.SequenceNode):
            return self.construct_sequence(node)
        if isinstance(node, yaml.ScalarNode):
            return self.construct_text(node)
        section = self.construct_section(node)
        is_call = kind.startswith(("object/apply:", "object/new:"))
        return section.get("dictitems", {}) if is_call else section

    def _key(self, node: yaml.Node) -> WrittenKey:
        key = WrittenKey(self.construct_text(node))
        key.origin = _origin(self.path, node.start_mark)
        return key


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_section)
_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _Loader.construct_python_tag)
# YAML's own guesses would turn the run id 007 into 7 and the behaviour No into False.
for _guess in ("str", "bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_guess}", _Loader.construct_text)


def _origin(path: Path, mark: Any) -> str:
    return f"{path}, line {mark.line + 1}"


def _explain_syntax(error: yaml.MarkedYAMLError, path: Path) -> str:
    origin = _origin(path, error.problem_mark)
    if repr("\t") in str(error.problem):
        return f"{origin}: YAML does not allow a tab here. Replace it with spaces."
    context = error.context_mark and f" {error.context} from line {error.context_mark.line + 1}"
    return (
        f"{origin}: this is not valid YAML ({error.problem}{context or ''}). Check the "
        "indentation, that each colon has a space after it, and that Windows paths are in single "
        "quotes."
    )
