"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
import tenacity
from sqlalchemy import Connection

from ..contracts.errors import LedgerUnavailable
from ..contracts.home import LEDGER_FILE
from ..contracts.settings import Settings
from ..safety import redact
from . import schema

FILE_NAME = LEDGER_FILE
IN_MEMORY = "sqlite:///:memory:"
_TURN = 0x65766F6C7665  # PostgreSQL's advisory lock for writers
_READERS = 4
_BUSY_MS = 8
_TOO_LARGE = "54"  # PostgreSQL's class of errors that are the data's fault, so waiting is no use


class Ledger:
    """Any number of readers, and one writer at a time across all processes.

    Transactions are short and never span a model call. Taking turns makes each of them
    serializable, with no retry logic and no difference between the databases.
    """

    def __init__(self, settings: Settings, lock_timeout: float = 60) -> None:
        """`lock_timeout` is how long to wait for a lock or an answer, in seconds."""
        self._sqlite = settings.on_sqlite
        self._turn = threading.Lock()
        self._lock_timeout = lock_timeout
        self._writer: Connection | None = None
        with _translated():
            self.engine = (_sqlite if self._sqlite else _postgresql)(settings, lock_timeout)
        with self.read() as db:
            current = schema.is_current(db)
        if not current:
            with self.write() as db:
                schema.upgrade(db)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with _translated(), self.engine.connect() as db:
            yield db

    @contextmanager
    def write(self, durable: bool = False) -> Iterator[Connection]:
        """`durable` also survives a power cut; use it where the source is then deleted."""
        if not self._turn.acquire(timeout=self._lock_timeout):
            raise LedgerUnavailable("the ledger is busy")
        try:
            with _translated():
                db = self._begin(durable)
                try:
                    yield db
                    db.exec_driver_sql("COMMIT")
                except BaseException:
                    self._abandon(db)
                    raise
                if durable and self._sqlite:
                    db.exec_driver_sql("PRAGMA synchronous = NORMAL")
        finally:
            self._turn.release()

    def _begin(self, durable: bool) -> Connection:
        kept = self._writer
        db = self._writer = kept or self.engine.connect()
        try:
            if self._sqlite:
                if not kept:
                    db.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_MS}")
                if durable:
                    db.exec_driver_sql("PRAGMA synchronous = FULL")
                self._lock_file(db)
            else:
                db.exec_driver_sql(f"BEGIN; SELECT pg_advisory_xact_lock({_TURN})")
        except BaseException as error:
            self._abandon(db)
            if kept and getattr(error, "connection_invalidated", False):
                return self._begin(durable)  # the server has restarted since we last wrote
            raise
        return db

    def _lock_file(self, db: Connection) -> None:
        """SQLite's own wait sleeps ever longer, up to 100 ms, while the lock is free."""
        deadline = time.monotonic() + self._lock_timeout
        while True:
            try:
                db.exec_driver_sql("BEGIN IMMEDIATE")
                return
            except sa.exc.OperationalError as error:
                if "locked" not in str(error.orig) or time.monotonic() > deadline:
                    raise

    def _abandon(self, db: Connection) -> None:
        try:
            db.exec_driver_sql("ROLLBACK")
        except sa.exc.SQLAlchemyError:
            self._writer = None
            db.invalidate()
            db.close()

    def compact(self) -> None:
        """Rewrite the files, so that what was deleted is gone from them too."""
        with self.read() as db:
            if not self._sqlite:
                db.exec_driver_sql(f"VACUUM FULL {', '.join(schema.TEXT_TABLES)}")
                return
            db.exec_driver_sql("VACUUM")
            if db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise LedgerUnavailable("another process kept the ledger busy; try again")

    def close(self) -> None:
        with self._turn:
            if self._writer:
                self._writer.close()
                self._writer = None
            self.engine.dispose()


def exists(settings: Settings) -> bool:
    """False in a workspace where nothing has run, so that looking creates nothing."""
    return bool(settings.database_url) or (settings.home / FILE_NAME).exists()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError) as error:
        if str(getattr(error.orig, "sqlstate", "")).startswith(_TOO_LARGE):
            raise
        raise _unavailable(error.orig) from None
    except sa.exc.DatabaseError as error:
        if type(error) is not sa.exc.DatabaseError and not error.connection_invalidated:
            raise
        raise _unavailable(error.orig) from None
    except (sa.exc.TimeoutError, sa.exc.ArgumentError) as error:
        raise _unavailable(error) from None


def _unavailable(cause: object) -> LedgerUnavailable:
    return LedgerUnavailable(f"cannot use the ledger: {redact(str(cause).partition(chr(10))[0])}")


def _engine(url: sa.URL, lock_timeout: float, **connect_args: Any) -> sa.Engine:
    # We say BEGIN and COMMIT ourselves, so a plain read costs one statement.
    return sa.create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        pool_size=_READERS + 1,
        max_overflow=0,
        pool_timeout=lock_timeout,
        pool_use_lifo=True,
        pool_pre_ping=url.get_backend_name() != "sqlite",
        connect_args=connect_args,
    )


def _sqlite(settings: Settings, lock_timeout: float) -> sa.Engine:
    if settings.database_url:
        url = sa.make_url(settings.database_url)
    else:
        try:
            settings.make_home()
        except OSError as error:
            raise LedgerUnavailable(f"cannot create {settings.home}: {error.strerror}") from None
        url = sa.URL.create("sqlite", database=str(settings.home / FILE_NAME))
    if settings.database_url == IN_MEMORY:
        return sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.StaticPool)
    engine = _engine(url, lock_timeout, timeout=lock_timeout, check_same_thread=False)

    # Switching to WAL ignores the busy timeout, which matters when processes start together.
    @tenacity.retry(
        retry=tenacity.retry_if_exception(lambda error: "locked" in str(error)),
        wait=tenacity.wait_random(0.01, 0.05),
        stop=tenacity.stop_after_delay(lock_timeout),
        reraise=True,
    )
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000;"
        )

    sa.event.listen(engine, "connect", prepare)
    return engine


def _postgresql(settings: Settings, lock_timeout: float) -> sa.Engine:
    try:
        url = sa.make_url(settings.database_url or "").set(drivername="postgresql+psycopg")
    except ValueError:
        raise LedgerUnavailable("database_url is not a valid URL") from None
    # The server ends the transaction of a frozen worker, which would otherwise hold the turn.
    frozen_ms = round(max(settings.lease_seconds, 5) * 1000)
    options = (
        f"{url.query.get('options', '')} -c idle_in_transaction_session_timeout={frozen_ms}"
        f" -c lock_timeout={round(lock_timeout * 1000)}"
    )
    return _engine(
        url,
        lock_timeout,
        options=options,
        connect_timeout=max(2, min(10, round(lock_timeout))),
        tcp_user_timeout=round(lock_timeout * 1000),
    )
