from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MergedActions(_message.Message):
    __slots__ = ("columns",)
    class Columns(_message.Message):
        __slots__ = ("continuous", "discrete")
        CONTINUOUS_FIELD_NUMBER: _ClassVar[int]
        DISCRETE_FIELD_NUMBER: _ClassVar[int]
        continuous: _containers.RepeatedScalarFieldContainer[float]
        discrete: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, continuous: _Optional[_Iterable[float]] = ..., discrete: _Optional[_Iterable[int]] = ...) -> None: ...
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: MergedActions.Columns
    def __init__(self, columns: _Optional[_Union[MergedActions.Columns, _Mapping]] = ...) -> None: ...
