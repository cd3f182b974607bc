"""Which tables a report has."""

import attrs

from ..collect import Report
from . import comparisons, details, tuning
from .ablation import ablation_tables
from .differences import tables_of_differences
from .table import ResultTable


@attrs.frozen(kw_only=True)
class Tables:
    """A report's tables.

    Attributes:
        finals: each section's table of all final metrics.
        choices: the table of tuned options, if there are any.
        trials: what each tuned method tried.
        costs: the table of costs, unless the results are too old to have any. Unlike the others, it isn't repeatable.
    """

    report: Report
    main: ResultTable
    ablations: list[ResultTable]
    finals: list[ResultTable]
    sessions: list[ResultTable]
    differences: list[ResultTable]
    choices: list[ResultTable]
    trials: list[ResultTable]
    costs: list[ResultTable]

    @classmethod
    def of(cls, report: Report) -> "Tables":
        tuned = [(section, method) for section in report.sections for method in tuning.tuned_methods(section)]
        return cls(
            report=report,
            main=comparisons.main_table(report),
            ablations=ablation_tables(report),
            finals=[comparisons.final_table(report, section) for section in report.sections],
            sessions=comparisons.sessions_tables(report),
            differences=tables_of_differences(report),
            choices=[tuning.choices_table(report)] if tuned else [],
            trials=[tuning.trials_table(section, method) for section, method in tuned],
            costs=[table for table in [details.costs_table(report)] if table.rows],
        )

    @property
    def for_paper(self) -> list[ResultTable]:
        """The tables of `tables.tex`, whose number doesn't grow with that of the sections."""
        only_final = self.finals if len(self.finals) == 1 else []
        return [self.main, *self.ablations, *only_final, *self.sessions, *self.differences, *self.choices]
