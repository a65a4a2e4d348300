"""Which fields `event.private` covers."""

from streamcost.config.names import canonical
from streamcost.config.settings import Config

HIDDEN = "(private)"


class Privacy:
    def __init__(self, config: Config) -> None:
        self.names = frozenset(map(canonical, config.event.private))

    def __bool__(self) -> bool:
        return bool(self.names)

    def __contains__(self, field: str) -> bool:
        """Naming an object, such as "customer", names every field in it."""
        name = canonical(field)
        return any(name == private or name.startswith(f"{private}.") for private in self.names)
