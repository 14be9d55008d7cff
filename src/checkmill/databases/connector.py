"""From a URL and a login to SQLAlchemy connections, whose failures hold no secret."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import sqlalchemy as sa

from checkmill.databases.address import Translation, driver_arguments, text
from checkmill.errors import CheckmillError, missing_extra
from checkmill.secrets import SECRET_NAME, without_secrets
from checkmill.syntax.addresses import Address, AddressError, parse_address

CONNECT_SECONDS = 30
LOCK_SECONDS = 300
FILE_REMEDY = "storage.url must name a file that this user can write, in a folder that they can write"


class DatabaseError(CheckmillError):
    """The message is the cause alone, so that the caller can say what failed."""


class ConflictError(DatabaseError):
    """Another transaction got in the way, so this one may succeed if it is run again."""


@dataclass(frozen=True)
class Login:
    url: str = field(repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    parameters: Mapping[str, str] = field(default_factory=dict, repr=False)
    """As those of the URL, over which they win."""


class Connector(ABC):
    """Creating one raises `AddressError` for a bad URL. It loads no driver until it connects."""

    driver: ClassVar[str]
    """As in a SQLAlchemy URL."""
    extra: ClassVar[str]

    name: str
    """For messages."""
    arguments: dict[str, Any]
    """For the driver's `connect`."""

    @abstractmethod
    def __init__(self, login: Login) -> None: ...

    def exists(self) -> bool:
        """False for a database that is a file, until it is created."""
        return True

    def prepare(self) -> None:  # noqa: B027
        """Get ready for a connection that may create the database."""

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A new connection. What is not committed is rolled back."""
        engine = self.engine
        try:
            with engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
            cause = getattr(error, "orig", error)
            kind = ConflictError if self.is_conflict(cause) else DatabaseError
            # A driver's own error may quote a login or a row, so it stays out of tracebacks.
            raise kind(self.without_secrets(self.explain(cause))) from None

    @cached_property
    def engine(self) -> sa.Engine:
        try:
            engine = sa.create_engine(f"{self.driver}://", poolclass=sa.NullPool, hide_parameters=True)
        except ImportError:
            raise DatabaseError(missing_extra(f"dbType {self.extra}", self.extra)) from None
        sa.event.listen(engine, "do_connect", lambda dialect, _, __, defaults: self.open(dialect, defaults))
        return engine

    @abstractmethod
    def open(self, dialect: sa.Dialect, defaults: Mapping[str, Any]) -> Any:
        """The driver's connection. `defaults` are the arguments that SQLAlchemy would pass."""

    def explain(self, error: BaseException) -> str:
        """Lines after the first tend to quote rows."""
        return str(error).strip().partition("\n")[0]

    def is_conflict(self, error: BaseException) -> bool:
        return False

    def without_secrets(self, message: str) -> str:
        texts = {name: value.decode() if isinstance(value, bytes) else value for name, value in self.arguments.items()}
        return without_secrets(message, [value for name, value in texts.items() if value and SECRET_NAME.search(name)])


class ServerConnector(Connector):
    parameters: ClassVar[Mapping[str, Translation]]
    """By JDBC name. The argument `connect_timeout` sets the deadline for connecting."""
    has_sids: ClassVar[bool] = False

    def __init__(self, login: Login) -> None:
        address = parse_address(login.url)
        if address.sid and not self.has_sids:
            raise AddressError("a / must come between the port and the database")
        known = {"user": text("user"), "password": text("password"), **self.parameters}
        given = driver_arguments({**address.parameters, **login.parameters}, known)
        given |= {name: value for name, value in (("user", login.username), ("password", login.password)) if value}
        self.deadline = given.setdefault("connect_timeout", CONNECT_SECONDS)
        self.name = str(address)
        self.arguments = {name: value for name, value in self.complete(address, given).items() if value is not None}

    @abstractmethod
    def complete(self, address: Address, given: dict[str, Any]) -> dict[str, Any]:
        """All the driver's arguments, from those that the parameters and the login gave."""

    def open(self, dialect: sa.Dialect, defaults: Mapping[str, Any]) -> Any:
        return connected_within(self.deadline, lambda: dialect.connect(**{**defaults, **self.arguments}))


@contextmanager
def explained_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DatabaseError(f"{error.strerror}: {error.filename}; {FILE_REMEDY}") from None


def connected_within(seconds: int, connect: Callable[[], Any]) -> Any:
    """Most drivers' own limits do not cover a server that accepts the connection and then says nothing."""
    outcome: Future[Any] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(connect())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise DatabaseError(f"the server did not answer within {seconds} s; check the host and port") from None
    except (OSError, UnicodeError) as error:
        raise DatabaseError(f"connecting failed: {getattr(error, 'strerror', None) or type(error).__name__}") from None
