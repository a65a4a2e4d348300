"""Reads the config again on SIGHUP. That is done beside the loop, since a long list takes seconds to load."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from streamcost.config import Config, load_config
from streamcost.config.digest import digest_of, digests_by_key
from streamcost.errors import ConfigError
from streamcost.serve.vitals import Vitals

log = logging.getLogger(__name__)

RELOADED = ("costs", "classes", "tags", "actions", "decision", "rules", "lists", "baselines", "output")
_FIXED = [name for name in Config.__struct_fields__ if name not in (*RELOADED, "desk")]


class Reloader:
    """Loads the config on a background thread when asked, and hands it to the loop between polls."""

    def __init__(self, path: Path, config: Config) -> None:
        self._path, self._fixed = path, digests_by_key(config, _FIXED)
        self._executor = ThreadPoolExecutor(1, "reload")
        self._loading: Future[Config] | None = None
        self._is_wanted = False

    def request(self) -> None:
        """Ask for a reload. Safe in a signal handler."""
        self._is_wanted = True

    def poll(self, apply: Callable[[Config], None], vitals: Vitals) -> None:
        """Start or apply a reload, between polls.

        `apply` has to change nothing if it raises a ConfigError.
        """
        if self._loading is None and self._is_wanted:
            self._is_wanted, self._loading = False, self._executor.submit(self._load)
        if self._loading is None or not self._loading.done():
            return
        loaded, self._loading = self._loading, None
        try:
            apply(config := loaded.result())
        except ConfigError as error:
            log.error("the config was not reloaded, and the old one stays in force: %s", error)
            vitals.count_reload("failure")
        else:
            log.info("reloaded %s; predictions now name the config %s", self._path, digest_of(config))
            vitals.count_reload("success")

    def _load(self) -> Config:
        config = load_config(self._path)
        now = digests_by_key(config, _FIXED)
        if changed := sorted(
            key for key in now.keys() | self._fixed.keys() if now.get(key) != self._fixed.get(key)
        ):
            raise ConfigError(f"{self._path}: a change of {', '.join(changed)} takes a restart")
        return config
