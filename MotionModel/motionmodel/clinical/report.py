"""One page that sets out the motion and the options."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from motionmodel.clinical import tables, wording
from motionmodel.clinical.assessment import Assessment, Doses, Plan
from motionmodel.clinical.case import Choices
from motionmodel.imaging.shapes import Shape
from motionmodel.io.pages import Table, render
from motionmodel.progress import Progress, silent

_TEMPLATE = Path(__file__).with_name("report.html")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """An assessment under one set of choices."""

    found: Assessment
    choices: Choices
    plans: list[Plan]
    doses: Doses | None

    @classmethod
    def of(cls, found: Assessment, choices: Choices, progress: Progress = silent) -> Report:
        progress("Working out the margins", 0.0)
        return cls(found, choices, found.plans(choices) if found.motion else [], found.doses(choices.gate, progress))

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Those that have anything to show, by the names of their files."""
        found, choices = self.found, self.choices
        every = {
            "options": tables.options(found, choices, self.plans) if self.plans else None,
            "errors": tables.errors(found, choices, self.plans) if self.plans else None,
            "motion": tables.statistics(found),
            "phases": tables.phases(found),
            "volumes": tables.volumes(found),
            "outside": tables.escape(found),
            "gating": tables.gates(found, choices.gate),
            "dose": tables.doses(found, self.doses) if self.doses else None,
        }
        return {name: table for name, table in every.items() if table and table.rows}

    @property
    def ptvs(self) -> list[Shape]:
        return [plan.ptv for plan in self.plans if plan.ptv]

    def html(self, patient: str | None = None) -> str:
        """The page, with its pictures inside it. ``patient`` is printed at its head; nothing else names anyone."""
        from motionmodel.clinical import pictures

        found, choices = self.found, self.choices
        planned = [found.planning_itv] if found.planning_itv and found.case.planning_itv else []
        drawn = {
            "anatomy": pictures.anatomy(found, found.volumes + planned),
            "ptvs": pictures.anatomy(found, [found.volumes[0], *self.ptvs]) if self.ptvs else None,
            "phases": pictures.phases(found),
            "derived": pictures.derived_images(found),
            "trace": pictures.trace(found, choices.gate) if found.motion else None,
            "depths": pictures.depths(found.result) if found.result and not found.motion else None,
            "dvh": pictures.histograms(self.doses) if self.doses else None,
        }
        return render(
            _TEMPLATE,
            self.tables,
            drawn,
            patient=patient,
            inputs=wording.inputs(found, choices),
            flags=wording.flags(found, choices),
            assumptions=wording.assumptions(found, choices),
        )
