"""What this package's modules get for `from typing import …` in a hook's or a shim's process.

Importing `typing`, and making named tuples with it, take a sixth of a hook call. Nothing in the guard
reads an annotation, so the names that appear only in annotations need not be the real ones. A module that asks for any
name that is not in `__all__` gets the real `typing`, and so does all code from outside this package.
"""

from collections.abc import Iterable
from operator import itemgetter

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


class _Fields(tuple[object, ...]):
    """The methods of a named tuple. `collections.namedtuple` compiles them anew for each class, which takes longer."""

    __slots__ = ()
    _fields: tuple[str, ...]
    _field_defaults: dict[str, object]

    def __new__(cls, /, *values: object, **named: object) -> "_Fields":
        try:
            rest = [
                named.pop(name) if name in named else cls._field_defaults[name] for name in cls._fields[len(values) :]
            ]
        except KeyError as missing:
            raise TypeError(f"{cls.__name__} needs a value for {missing}") from None
        if named or len(values) > len(cls._fields):
            raise TypeError(f"{cls.__name__} was given a value that it has no field for")
        return tuple.__new__(cls, (*values, *rest))

    @classmethod
    def _make(cls, values: Iterable[object]) -> "_Fields":
        return cls(*values)

    def _replace(self, /, **changes: object) -> "_Fields":
        changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
        if changes:
            raise TypeError(f"{type(self).__name__} was given a value that it has no field for")
        return changed

    def _asdict(self) -> dict[str, object]:
        return dict(zip(self._fields, self, strict=True))

    def __getnewargs__(self) -> tuple[object, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


class _NamedTupleMaker(type):
    """The metaclass that turns a class statement into a named tuple, as `typing`'s does."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, object]) -> type:
        if not bases:
            return super().__new__(cls, name, bases, body)
        fields: tuple[str, ...] = tuple(body["__annotations__"])  # type: ignore[arg-type]
        defaults = {field: body[field] for field in fields if field in body}
        getters = {field: property(itemgetter(place)) for place, field in enumerate(fields)}
        about = {"__slots__": (), "_fields": fields, "__match_args__": fields, "_field_defaults": defaults}
        return type(name, (_Fields,), body | getters | about)


class NamedTuple(metaclass=_NamedTupleMaker):
    """The base by which a class statement asks for a named tuple."""
