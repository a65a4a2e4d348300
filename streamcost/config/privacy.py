"""Which fields `event.private` covers."""

from streamcost.config.lineage import Lineage
from streamcost.config.names import canonical, is_within
from streamcost.config.settings import Config

HIDDEN = "(private)"


class Privacy:
    def __init__(self, config: Config) -> None:
        lineage, stated = Lineage(config), set(map(canonical, config.event.private))
        made = {name for name in lineage.formulas if is_within(name, stated)}
        # A dead letter shows the record as it came, so what a private field is made from is private too.
        self.names = lineage.with_products(lineage.with_inputs(stated | made))
        for timed in (config.event, *config.labels.sources):
            if any(field in self for field in timed.time_fields):
                self.names |= {canonical(timed.time_name)}

    def __bool__(self) -> bool:
        return bool(self.names)

    def __contains__(self, field: str) -> bool:
        """Naming an object, such as "customer", names every field in it."""
        return is_within(canonical(field), self.names)
