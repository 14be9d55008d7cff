"""H2, as a server or an embedded file, through its JDBC driver."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import sqlalchemy as sa

from checkmill.databases.connector import (
    CONNECT_SECONDS,
    LOCK_SECONDS,
    Connector,
    Login,
    connected_within,
    explained_file_errors,
)
from checkmill.databases.h2.address import h2_address
from checkmill.databases.h2.driver import error_code, start_java
from checkmill.retries import retried

_DEADLOCK, _FILE_IN_USE, _CLOSING, _CONCURRENT_UPDATE = 40001, 90020, 90098, 90131


class H2Connector(Connector):
    driver = "checkmill_h2"  # the registry is the whole process's
    extra = "h2"

    def __init__(self, login: Login) -> None:
        self.name, self.url, self.file, self.arguments = h2_address(login.url, login.parameters)
        given = {"USER": login.username, "PASSWORD": login.password}
        self.arguments |= {name: value for name, value in given.items() if value}

    def exists(self) -> bool:
        with explained_file_errors():
            return self.file is None or self.file.exists()

    def open(self, dialect: sa.Dialect, defaults: Mapping[str, Any]) -> Any:
        start_java()
        connect = partial(dialect.connect, self.url, self.arguments)
        if not self.file:
            return connected_within(CONNECT_SECONDS, connect)
        # One process at a time can have the file open.
        return retried(connect, lambda error: error_code(error) in (_FILE_IN_USE, _CLOSING), seconds=LOCK_SECONDS)

    def explain(self, error: BaseException) -> str:
        return re.sub(r"^org\.h2\.[\w.]+: |; SQL statement:$", "", super().explain(error))

    def is_conflict(self, error: BaseException) -> bool:
        return error_code(error) in (_DEADLOCK, _CONCURRENT_UPDATE)


sa.dialects.registry.register(H2Connector.driver, "checkmill.databases.h2.driver", "H2Dialect")
