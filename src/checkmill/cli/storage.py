"""`checkmill storage`."""

from checkmill.cli import options
from checkmill.cli.console import say
from checkmill.errors import ConfigError
from checkmill.wording import printable


def migrate(
    app_config: options.SettingsFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Create or upgrade the storage."""
    from checkmill.config.loading import load_settings
    from checkmill.storage.protocol import open_store

    options.set_verbosity(verbosity)
    storage = load_settings(options.file_names(app_config), options.variables_of(extra_vars)).storage
    if storage is None:
        raise ConfigError("the settings have no storage section")
    open_store(storage).migrate()
    say(printable(f"The storage {storage.label} is up to date."))
