"""Value iteration."""

from tabrl._core.arrays import Floats
from tabrl.planning.bellman.operator import Backup
from tabrl.planning.methods.base import TextbookSolver
from tabrl.planning.rounding import Tolerance


class Backups(TextbookSolver):
    def improve(self, values: Floats, backup: Backup, needed: Tolerance) -> Floats:
        return backup.values


class InPlaceBackups(TextbookSolver):
    def improve(self, values: Floats, backup: Backup, needed: Tolerance) -> Floats:
        return self.operator.apply_in_place(values, backup)
