"""Tasks: what is asked of every event. That is one question of yes or no, a class, or several tags."""

from streamcost.config import Config
from streamcost.engine.tasks.classes import ClassTask
from streamcost.engine.tasks.flag import FlagTask
from streamcost.engine.tasks.tags import TagTask
from streamcost.engine.tasks.task import Task, TaskContext

__all__ = ["Task", "TaskContext", "task_for"]


def task_for(config: Config, context: TaskContext) -> Task:
    return (ClassTask if config.classes else TagTask if config.tags else FlagTask)(config, context)
