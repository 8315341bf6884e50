"""What this package's modules get for `from typing import …` in a hook's or a shim's process.

Importing `typing`, and its checks of each named tuple's annotations, take a tenth of a hook call. Nothing in the guard
reads an annotation, so the names that appear only in annotations need not be the real ones. A module that asks for any
name that is not in `__all__` gets the real `typing`, and so does all code from outside this package.
"""

from collections import namedtuple

__all__ = [
    *("NamedTuple", "TYPE_CHECKING", "TypeVar", "cast"),
    *("Any", "BinaryIO", "Generic", "IO", "Literal", "NoReturn", "Protocol", "Self", "TypeAlias"),
]

TYPE_CHECKING = False


class _Annotation:
    """A type that stands for any other. It takes type arguments and ignores them, and so do its subclasses."""

    def __class_getitem__(cls, _arguments: object) -> type:
        return cls


Any = BinaryIO = Generic = IO = Literal = NoReturn = Protocol = Self = TypeAlias = _Annotation


def TypeVar(*_arguments: object, **_options: object) -> type:
    return _Annotation


def cast(_type: object, value: object) -> object:
    return value


class _NamedTupleMaker(type):
    """The metaclass that turns a class statement into a `collections.namedtuple`, as `typing`'s does."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, object]) -> "_NamedTupleMaker":
        if not bases:
            return super().__new__(cls, name, bases, body)
        fields: dict[str, object] = body["__annotations__"]  # type: ignore[assignment]
        defaults = [body[field] for field in fields if field in body]
        made = namedtuple(name, fields, defaults=defaults)  # type: ignore[misc]
        for key in body.keys() - fields.keys():
            setattr(made, key, body[key])
        return made  # type: ignore[return-value]


class NamedTuple(metaclass=_NamedTupleMaker):
    """The base by which a class statement asks for a named tuple."""
