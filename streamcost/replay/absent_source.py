"""Lets plain labels stand in for a source of reports that a replay or a `Stream` has no way to read."""

from collections.abc import Collection

import numpy as np

from streamcost.config import Config
from streamcost.config.settings import LabelSource
from streamcost.events.batch import Batch


class AbsentSource:
    """Beside a source of reports, a label of no source is a verdict, and waits for the first report.

    If no report can ever come, nothing would be learned. The labels are then those reports.
    """

    def __init__(self, config: Config, read: Collection[LabelSource]) -> None:
        """`read` are the sources whose records can come."""
        reports, heard = config.labels.report_names, set(map(config.labels.name_of, read))
        self._name = reports[0] if reports and heard.isdisjoint(reports) else None

    def credited(self, batch: Batch) -> Batch:
        """The batch, with its labels of no source put down to the absent one."""
        if self._name is None:
            return batch
        is_plain = batch.usable & ~batch.scorable & ~batch.label_sources.astype(bool)
        return batch.with_columns(label_sources=np.where(is_plain, self._name, batch.label_sources))
