"""From a URL and a login to SQLAlchemy connections, whose failures hold no secret."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import sqlalchemy as sa

from checkmill.background import ends_within, started
from checkmill.databases.address import Translation, driver_arguments, text
from checkmill.errors import CheckmillError, missing_extra
from checkmill.frozen import frozen
from checkmill.retries import retried
from checkmill.secrets import SECRET_NAME, secrets_among, without_secrets
from checkmill.syntax.addresses import Address, AddressError, parse_address, parse_any_address
from checkmill.syntax.tls import cannot_honour

_T = TypeVar("_T")
_PAUSES = 8

CONNECT_SECONDS = 30
LOCK_SECONDS = 300
FILE_REMEDY = "storage.url must name a file that this user can write, in a folder that they can write"


class DatabaseError(CheckmillError):
    """The message is the cause alone, so that the caller can say what failed."""


class ConflictError(DatabaseError):
    """Another transaction got in the way, so this one may succeed if it is run again."""

    def __init__(self, cause: str, lasts: float = 0) -> None:
        """`lasts` is the most seconds for which it is known to go on."""
        super().__init__(cause)
        self.lasts = lasts


@frozen
class Login:
    url: str = field(repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    parameters: Mapping[str, str] = field(default_factory=dict, repr=False)
    """As those of the URL, over which they win."""
    is_sqlalchemy: bool = False
    """Whether the URL is SQLAlchemy's, whose parameters are the Python driver's own."""

    @property
    def sqlalchemy_url(self) -> sa.URL:
        url = sa.make_url(self.url).update_query_dict(self.parameters)
        return url.set(username=self.username or url.username, password=self.password or url.password)


class Connector(ABC):
    """Creating one raises `AddressError` for a bad URL. It loads no driver until it connects."""

    driver: str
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
        with self.explained(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def explained(self) -> Iterator[None]:
        """The driver's errors become a `DatabaseError`."""
        errors = sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error
        try:
            yield
        except errors as error:
            cause = getattr(error, "orig", error)
            message = self.without_secrets(self.explain(cause))
            failure = ConflictError(message, self.lasts(cause)) if self.is_conflict(cause) else DatabaseError(message)
            # A driver's own error may quote a login or a row, so it stays out of tracebacks.
            raise failure from None

    @cached_property
    def engine(self) -> sa.Engine:
        try:
            engine = sa.create_engine(f"{self.driver}://", poolclass=sa.NullPool, hide_parameters=True)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            if self.driver != type(self).driver:
                raise DatabaseError(f"its driver is not installed ({error}); pip install that driver") from None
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

    def lasts(self, conflict: BaseException) -> float:
        """The most seconds for which it is known to go on."""
        return 0

    def without_secrets(self, message: str) -> str:
        texts = {name: value.decode() if isinstance(value, bytes) else value for name, value in self.arguments.items()}
        return without_secrets(message, [value for name, value in texts.items() if value and SECRET_NAME.search(name)])


class ServerConnector(Connector):
    parameters: ClassVar[Mapping[str, Translation]]
    """By JDBC name. The argument `connect_timeout` sets the time to connect to each host."""
    has_sids: ClassVar[bool] = False
    has_descriptors: ClassVar[bool] = False
    has_fallbacks: ClassVar[bool] = False
    """Whether a URL may list several hosts."""
    fixed: ClassVar[Mapping[str, Any]] = {}
    """Arguments on which the right values depend."""
    takes_any_driver: ClassVar[bool] = False
    """Whether the driver that a SQLAlchemy URL names will do."""

    def __init__(self, login: Login) -> None:
        self._positional: Sequence[Any] = ()
        self._secrets = secrets_among({**login.parameters, "url": login.url, "password": login.password or ""})
        if login.is_sqlalchemy:
            self._read_sqlalchemy_url(login.sqlalchemy_url)
        else:
            self._read_address(login)
        self.arguments |= self.fixed

    def _read_sqlalchemy_url(self, url: sa.URL) -> None:
        self.name, self.deadline = url.drivername, CONNECT_SECONDS
        self.driver = url.drivername if self.takes_any_driver else self.driver
        try:
            self._positional, arguments = self.engine.dialect.create_connect_args(url)
        except (sa.exc.ArgumentError, ValueError) as error:
            raise AddressError(self.without_secrets(str(error))) from None
        self.arguments = {name: value for name, value in arguments.items() if name != "context"}  # psycopg's adapters

    def _read_address(self, login: Login) -> None:
        address = parse_any_address(login.url)
        if not (self.has_descriptors if address.descriptor else self.has_fallbacks):
            address = parse_address(login.url)
        if address.sid and not self.has_sids:
            raise AddressError("a / must come between the port and the database")
        known = {"user": text("user"), "password": text("password"), **self.parameters}
        given = driver_arguments({**address.parameters, **login.parameters}, known)
        given |= {name: value for name, value in (("user", login.username), ("password", login.password)) if value}
        self.deadline = given.setdefault("connect_timeout", CONNECT_SECONDS) * len(address.servers)
        self.name = str(address)
        self.arguments = {name: value for name, value in self.complete(address, given).items() if value is not None}

    @abstractmethod
    def complete(self, address: Address, given: dict[str, Any]) -> dict[str, Any]:
        """All the driver's arguments, from those that the parameters and the login gave."""

    def open(self, dialect: sa.Dialect, defaults: Mapping[str, Any]) -> Any:
        arguments = {**defaults, **self.arguments}
        try:
            return connected_within(self.deadline, lambda: self.log_in(dialect, arguments))
        except (TypeError, AttributeError, ValueError) as error:  # a SQLAlchemy URL may be meant for another driver
            raise AddressError(self.without_secrets(f"{self.driver} does not take its parameters: {error}")) from None

    def log_in(self, dialect: sa.Dialect, arguments: Mapping[str, Any]) -> Any:
        """In a thread that is left behind at the deadline."""
        return dialect.connect(*self._positional, **arguments)

    def without_secrets(self, message: str) -> str:
        return without_secrets(super().without_secrets(message), self._secrets)

    def require_driver(self, package: str, oldest: str) -> None:
        """For a driver whose older releases go on in clear text when TLS is required."""
        from importlib.metadata import PackageNotFoundError, version

        def numbers(release: str) -> list[int]:
            return [int(part) for part in re.findall("[0-9]+", release)]

        with suppress(PackageNotFoundError):  # connecting says what to install
            if numbers(version(package)) < numbers(oldest):
                raise AddressError(cannot_honour(["TLS"], f"{package} enforces it from {oldest} on; upgrade it"))


def retrying(transaction: Callable[[], _T]) -> _T:
    """Run it again after a conflict. The pauses add up to more than the conflict is known to last."""
    return retried(
        transaction,
        lambda error: isinstance(error, ConflictError),
        times=_PAUSES + 1,
        least_pause=lambda conflict: conflict.lasts / (_PAUSES - 2),
    )


@contextmanager
def explained_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DatabaseError(f"{error.strerror}: {error.filename}; {FILE_REMEDY}") from None


def connected_within(seconds: int, connect: Callable[[], Any]) -> Any:
    """Most drivers' own limits do not cover a server that accepts the connection and then says nothing."""
    ends_within(outcome := started(connect), seconds)
    try:
        return outcome.result(0)
    except TimeoutError:
        raise DatabaseError(f"the server did not answer within {seconds} s; check the host and port") from None
    except (OSError, UnicodeError) as error:
        raise DatabaseError(f"connecting failed: {getattr(error, 'strerror', None) or type(error).__name__}") from None
