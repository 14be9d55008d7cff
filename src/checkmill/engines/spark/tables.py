"""Tables and queries over JDBC."""

from checkmill.engines.spark.connectors import connector
from checkmill.engines.spark.workspace import Reader, Workspace
from checkmill.model import as_mapping
from checkmill.sources.entries import SourceContext
from checkmill.sources.tables.entries import DatabaseConnection, TableSource


def open_table(workspace: Workspace, source: TableSource, context: SourceContext) -> Reader:
    """Spark splits the read among its executors if the options name a `partitionColumn`."""
    session, connection = workspace.session, context.connections[source.connection]
    assert isinstance(connection, DatabaseConnection)
    selection = source.selection(connection)
    is_whole = source.table and not source.where
    password = connection.password.get_secret_value() if connection.password else None
    options = {
        "driver": connection.driver_class,
        "user": connection.username,
        "password": password,
        # Without it, some drivers hold the whole result in memory.
        "fetchsize": str(source.read_options.fetch_size),
        **as_mapping(connection.parameters),
        **as_mapping(source.options),
        "url": connection.jdbc_url,
        "dbtable": selection.qualified_table if is_whole else f"({selection.statement()}) t",
    }
    given = {name: value for name, value in options.items() if value is not None}
    session.hide(given)
    package = connection.maven_package and f"{connection.maven_package}:VERSION"
    with connector(session, f"the database of connection '{connection.id}'", package):
        return workspace.reader(session.spark.read.format("jdbc").options(**given).load(), is_volatile=True)
