"""Splits a .demo file into blocks, and converts the records of every release to one form.

A file holds the metadata, padded to 33 bytes, then the behaviour, then the records, and then the
metadata again if Unity closed it. Each block but the last is preceded by its length as a varint.
"""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message

from brainforge.config.errors import UserError
from brainforge.unity_envs.wire.proto import demo_pb2 as demo
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

MAX_FILE_BYTES = 2 << 30

_METADATA_BYTES = 33
_LONGEST_VARINT = 4
"""This limits a block to 256 MiB, which is four times the largest observation."""

Block = TypeVar("Block", bound=Message)


class DemoRecord(NamedTuple):
    agent: wire.Agent
    previous_action: demo.Action


class DemoFile:
    """Reads a .demo file. It skips what a crash cut off; other damage raises `UserError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise UserError(
                    f"{path} is larger than {MAX_FILE_BYTES >> 30} GiB, the limit for one "
                    "recording. Record several shorter ones into a folder."
                )
            self._data = data = path.read_bytes()
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        if data and not 0 < data[0] < _METADATA_BYTES:
            raise self.damaged("it does not begin like one")
        metadata = data[1 : 1 + data[0]] if data else b""
        self.metadata = self._parse(demo.Metadata, metadata, "its metadata")
        if self.metadata.api_version not in (0, 1) or self.metadata.records < 0:
            raise self.damaged(f"its metadata is of version {self.metadata.api_version}")

        self._is_closed = bool(metadata) and data.endswith(metadata, _METADATA_BYTES)
        self._end = len(data) - self._is_closed * len(metadata)
        header, self._start = self._block(_METADATA_BYTES)
        if not header and self.metadata.records:
            raise self.damaged("its header is missing")
        self.behavior = self._parse(wire.Behavior, header, "its header")
        self._cameras = self._parse(demo.BareHeader, header, "its header").cameras
        first = self._block(self._start)[0]
        has_fields = self._parse(wire.Agent, first, "record 0").ListFields()
        self.is_bare = bool(has_fields or self._parse(demo.BareRecord, first, "record 0").action)
        """Whether it is from release 0.11 or before, which joined all vector observations."""

    def records(self) -> Iterator[DemoRecord]:
        at = self._start
        for index in range(self.metadata.records) if self.metadata.records else count():
            block, at = self._block(at)
            if not block:
                if self._is_closed and self.metadata.records:
                    raise self.damaged(f"it ends after {index} of {self.metadata.records} records")
                return
            try:
                yield self._record(block)
            except DecodeError as error:
                raise self.damaged(f"record {index} cannot be parsed") from error

    def is_cut_short(self, records_found: int) -> bool:
        return not self._is_closed and not 0 < records_found == self.metadata.records

    def damaged(self, reason: str) -> UserError:
        return UserError(
            f"{self.path} is no .demo recording, or is damaged: {reason}. Copy it again (with "
            "`git lfs pull`, if Git LFS keeps it), or record it anew."
        )

    def _block(self, at: int) -> tuple[bytes, int]:
        """Return the block at `at`, empty if the data ends first, and the offset of the next."""
        data, length = self._data, 0
        for shift in range(0, 7 * _LONGEST_VARINT, 7):
            if at >= self._end:
                return b"", self._end
            length |= (data[at] & 0x7F) << shift
            at += 1
            if data[at - 1] < 0x80:
                end = at + length
                return (data[at:end], end) if end <= self._end else (b"", self._end)
        raise self.damaged(f"the block at byte {at - _LONGEST_VARINT} has an absurd length")

    def _parse(self, kind: type[Block], block: bytes, name: str) -> Block:
        try:
            return kind.FromString(block)
        except DecodeError as error:
            raise self.damaged(f"{name} cannot be parsed") from error

    def _record(self, block: bytes) -> DemoRecord:
        if not self.is_bare:
            record = demo.Record.FromString(block)
            return DemoRecord(wire.Agent.FromString(record.agent), record.action)
        agent, bare = wire.Agent.FromString(block), demo.BareRecord.FromString(block)
        for camera, picture in zip(self._cameras, bare.pictures, strict=False):
            shape = [camera.height, camera.width, 1 if camera.is_gray else 3]
            agent.observations.add(shape=shape, compressed=True, pngs=picture)
        if bare.vector:
            agent.observations.add(shape=[len(bare.vector) // 4]).floats.data = bare.vector
        return DemoRecord(agent, demo.Action(combined=bare.action))


def demo_paths(path: Path) -> list[Path]:
    """Return the file itself, or the .demo files directly inside a folder."""
    paths = sorted(path.glob("*.demo")) if path.is_dir() else [path]
    if not paths or not path.exists():
        raise UserError(
            f"There is no recording at {path.absolute()}. Set demo_path to a .demo file or a "
            "folder of them. A relative path starts from the working directory."
        )
    return paths
