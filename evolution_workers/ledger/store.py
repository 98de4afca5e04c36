"""A table for a record class, and the few operations that every table shares."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import Field, fields
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, cast, get_args, get_origin

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy import Connection

from ..contracts.errors import NotFound
from ..contracts.tenants import PROJECT, covers

Record = TypeVar("Record")
Key = TypeVar("Key")

metadata = sa.MetaData()

# SQLite numbers rows itself only under the exact type INTEGER, which has 64 bits there.
_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_SCALARS: dict[type, Any] = {
    str: sa.Text(),
    int: _INTEGER,
    float: sa.Double(),
    bool: sa.Boolean(),
    bytes: sa.LargeBinary(),
}
_MOST_PARAMETERS = 5_000
_ID_START = re.compile(r"[a-z]{2}-[0-9a-f]{4,20}")


class Json(sa.TypeDecorator[Any]):
    impl = sa.Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.shape)

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str:
        return self._adapter.dump_json(value).decode()

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        if value is None:
            return (get_origin(self.shape) or self.shape)()
        return self._adapter.validate_json(value)


def in_parts(keys: Iterable[Key]) -> Iterator[list[Key]]:
    """Few enough at a time for one statement's parameters."""
    wanted = list(keys)
    return (wanted[at : at + _MOST_PARAMETERS] for at in range(0, len(wanted), _MOST_PARAMETERS))


def _column(field: Field[Any]) -> sa.Column[Any]:
    name, hint = field.name, cast(Any, field.type)
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    shape = str if get_origin(choices[0]) is Literal else choices[0]
    nullable = NoneType in choices or "nullable" in field.metadata
    return sa.Column(name, _SCALARS.get(shape) or Json(shape), nullable=nullable)


class Store(Generic[Record]):
    """Writers take turns (see `Ledger.write`), so reading and then adding or saving is safe.

    A column named `change` is stamped on every write, and lets a cache catch up.
    """

    def __init__(
        self, name: str, record: type[Record], *indexes: sa.Index, key: tuple[str, ...] = ("id",)
    ) -> None:
        declared = fields(record)  # type: ignore[arg-type]
        columns = [_column(f) for f in declared]
        numbered = key == ("id",) and columns[0].type is _INTEGER
        self.table = sa.Table(
            name,
            metadata,
            *columns,
            sa.PrimaryKeyConstraint(*key),
            *indexes,
            sqlite_autoincrement=numbered,
        )
        self.c = self.table.c
        self._record, self._key = record, key
        self._names = [f.name for f in declared]
        automatic = {"change", "id"} if numbered else {"change"}
        self._written = [name for name in self._names if name not in automatic]

    @cached_property
    def stamp(self) -> dict[str, Any]:
        if "change" not in self.c:
            return {}
        latest = sa.func.coalesce(sa.func.max(self.table.alias().c.change), 0)
        return {"change": sa.select(latest + 1).scalar_subquery()}

    @cached_property
    def _insert(self) -> sa.Insert:
        return self.table.insert().values(self.stamp).inline()

    @cached_property
    def _update(self) -> sa.Update:
        match = (self.c[name] == sa.bindparam(f"key_{name}") for name in self._key)
        return self.table.update().where(*match).values(self.stamp)

    @cached_property
    def _one(self) -> sa.Select[Any]:
        return self.select(self.c.id == sa.bindparam("id"))

    @cached_property
    def _several(self) -> sa.Select[Any]:
        return self.select(self.c.id.in_(sa.bindparam("ids", expanding=True)))

    def select(self, *conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
        return self.table.select().where(*conditions)

    def all(self, db: Connection, query: sa.Executable, **parameters: Any) -> list[Record]:
        rows = db.execute(query, parameters).all()
        return [self._record(**dict(zip(self._names, row, strict=True))) for row in rows]

    def first(self, db: Connection, query: sa.Executable, **parameters: Any) -> Record | None:
        return next(iter(self.all(db, query, **parameters)), None)

    def of_tenant(self, tenant: str | None) -> Sequence[sa.ColumnElement[bool]]:
        """The condition for the rows that a tenant `covers`. None is all, for an operator."""
        if tenant is None:
            return []
        # Neither LIKE nor a range compares alike on both databases.
        of_projects = sa.func.substr(self.c.tenant, 1, len(tenant) + 1) == tenant + PROJECT
        return [(self.c.tenant == tenant) | of_projects]

    def by_prefix(self, db: Connection, key: str, tenant: str | None) -> Record | None:
        """Find a record by its id, or enough of the id's start."""
        if not _ID_START.fullmatch(key := key.strip().lower()):
            return None
        # The tenant is checked here: in the query, it would draw the database to another index.
        alike = self.all(db, self.select(self.c.id.between(key, f"{key}g")).limit(1_000))
        found = [record for record in alike if covers(tenant, cast(Any, record).tenant)]
        if len(found) > 1:
            raise NotFound(f"several ids start with {key}; give more of it")
        return next(iter(found), None)

    def where(self, db: Connection, **values: Any) -> list[Record]:
        return self.all(db, self.table.select().filter_by(**values))

    def get(self, db: Connection, record_id: str | int) -> Record | None:
        return self.first(db, self._one, id=record_id)

    def many(self, db: Connection, ids: Collection[str] | Collection[int]) -> list[Record]:
        wanted = list(ids)
        if len(wanted) == 1:
            return self.all(db, self._one, id=wanted[0])
        parts: Iterator[list[Any]] = in_parts(wanted)
        return [record for part in parts for record in self.all(db, self._several, ids=part)]

    def count(self, db: Connection, *conditions: sa.ColumnElement[bool]) -> int:
        query = sa.select(sa.func.count()).select_from(self.table).where(*conditions)
        return db.execute(query).scalar_one()

    def add(self, db: Connection, *records: Record) -> None:
        if records:
            db.execute(self._insert, [_values(record, self._written) for record in records])

    def save(self, db: Connection, *records: Record, only: Iterable[str] = ()) -> None:
        names = [*only] or [name for name in self._written if name not in self._key]
        rows = [
            _values(record, names) | {f"key_{name}": getattr(record, name) for name in self._key}
            for record in records
        ]
        if rows:
            db.execute(self._update, rows)

    def put(self, db: Connection, record: Any) -> None:
        """Save the record, or add it if its id is new."""
        (self.save if self.get(db, record.id) else self.add)(db, record)

    def delete(self, db: Connection, *conditions: sa.ColumnElement[bool]) -> int:
        return db.execute(self.table.delete().where(*conditions)).rowcount


def _values(record: object, names: list[str]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}
