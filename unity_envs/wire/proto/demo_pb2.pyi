from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Metadata(_message.Message):
    __slots__ = ("api_version", "name", "records")
    API_VERSION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    api_version: int
    name: str
    records: int
    def __init__(self, api_version: _Optional[int] = ..., name: _Optional[str] = ..., records: _Optional[int] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("agent", "action")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    agent: bytes
    action: Action
    def __init__(self, agent: _Optional[bytes] = ..., action: _Optional[_Union[Action, _Mapping]] = ...) -> None: ...

class Action(_message.Message):
    __slots__ = ("combined", "continuous", "discrete")
    COMBINED_FIELD_NUMBER: _ClassVar[int]
    CONTINUOUS_FIELD_NUMBER: _ClassVar[int]
    DISCRETE_FIELD_NUMBER: _ClassVar[int]
    combined: bytes
    continuous: bytes
    discrete: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, combined: _Optional[bytes] = ..., continuous: _Optional[bytes] = ..., discrete: _Optional[_Iterable[int]] = ...) -> None: ...

class BareHeader(_message.Message):
    __slots__ = ("cameras",)
    class Camera(_message.Message):
        __slots__ = ("width", "height", "is_gray")
        WIDTH_FIELD_NUMBER: _ClassVar[int]
        HEIGHT_FIELD_NUMBER: _ClassVar[int]
        IS_GRAY_FIELD_NUMBER: _ClassVar[int]
        width: int
        height: int
        is_gray: bool
        def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., is_gray: _Optional[bool] = ...) -> None: ...
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    cameras: _containers.RepeatedCompositeFieldContainer[BareHeader.Camera]
    def __init__(self, cameras: _Optional[_Iterable[_Union[BareHeader.Camera, _Mapping]]] = ...) -> None: ...

class BareRecord(_message.Message):
    __slots__ = ("vector", "pictures", "action")
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    PICTURES_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    vector: bytes
    pictures: _containers.RepeatedScalarFieldContainer[bytes]
    action: bytes
    def __init__(self, vector: _Optional[bytes] = ..., pictures: _Optional[_Iterable[bytes]] = ..., action: _Optional[bytes] = ...) -> None: ...
