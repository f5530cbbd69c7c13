"""One page that sets out the motion and the options."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from motionmodel.clinical import audit, breathing_tables, summary, tables, wording
from motionmodel.clinical.assessment import Assessment, Doses, Plan
from motionmodel.clinical.case import Choices
from motionmodel.clinical.colours import colours
from motionmodel.clinical.commissioning import Commissioning
from motionmodel.imaging.shapes import Shape
from motionmodel.io.pages import Table, render, said_once
from motionmodel.progress import Progress, silent

_TEMPLATE = Path(__file__).with_name("report.html")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """An assessment under one set of choices."""

    found: Assessment
    choices: Choices
    plans: list[Plan]
    doses: Doses | None
    commissioning: Commissioning | None = None

    @classmethod
    def of(cls, found: Assessment, choices: Choices, progress: Progress = silent) -> Report:
        progress("Working out the margins", 0.0)
        return cls(found, choices, found.plans(choices) if found.motion else [], found.doses(choices.gate, progress))

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Those that have anything to show, by the names of their files."""
        found, choices = self.found, self.choices
        motion, drift = breathing_tables.motion_tables(found)
        every = {
            "commissioning": self.commissioning.table if self.commissioning else None,
            "motion": motion,
            "drift": drift,
            "typical": breathing_tables.typical(found),
            "correspondence": breathing_tables.surrogate(found),
            "holds": tables.holds(found),
            "volumes": tables.volumes(found),
            "outside": tables.escape(found),
            "gating": tables.gates(found, choices.gate),
            "windows": tables.windows(found, choices.gate),
            "residuals": tables.residuals(found, self.plans) if self.plans and not choices.recipe else None,
            "options": tables.options(found, choices, self.plans) if self.plans else None,
            "errors": tables.errors(found, choices, self.plans) if self.plans else None,
            "dose": tables.doses(found, self.doses) if self.doses else None,
            "phases": tables.phases(found),
            "registrations": tables.registrations(found),
        }
        return {name: table for name, table in every.items() if table and table.rows}

    @property
    def ptvs(self) -> list[Shape]:
        return [plan.ptv for plan in self.plans if plan.ptv]

    @property
    def flags(self) -> list[str]:
        failures = self.commissioning.failures if self.commissioning else []
        failed = [f"The phantom is out of tolerance in {', '.join(failures)}."] * bool(failures)
        return failed + wording.flags(self.found, self.choices)

    @property
    def headline(self) -> dict[str, str]:
        checked = self.commissioning
        return ({"Commissioning": "FAIL" if checked.failures else "Pass"} if checked else {}) | summary.headline(
            self.found
        )

    def html(self, patient: str | None = None, trail: audit.Audit | None = None) -> str:
        """The page, with its pictures inside it. Only ``patient`` and the ``trail``'s UIDs can name anyone."""
        from motionmodel.clinical import pictures

        found, choices, flags = self.found, self.choices, self.flags
        drawn = {
            "anatomy": pictures.anatomy(found, [*found.volumes, *found.planned] if found.volumes else []),
            "programme": pictures.programme(self.commissioning) if self.commissioning else None,
            "ptvs": pictures.anatomy(found, [found.volumes[0], *self.ptvs]) if self.ptvs else None,
            "phases": pictures.phases(found),
            "derived": pictures.derived_images(found),
            "trace": pictures.trace(found, choices.gate) if found.motion else None,
            "depths": pictures.depths(found.result) if found.result and not found.motion else None,
            "dvh": pictures.histograms(self.doses, colours(found)) if self.doses else None,
        }
        # Motion's part of a margin would be read as the margin, so only the exported files have it.
        shown = {
            name: table for name, table in self.tables.items() if choices.recipe or name not in ("options", "errors")
        }
        return render(
            _TEMPLATE,
            said_once(shown, flags),
            drawn,
            patient=patient,
            headline=self.headline,
            flags=flags,
            signs=breathing_tables.signs(found),
            **audit.facts(found, choices, trail),
        )
