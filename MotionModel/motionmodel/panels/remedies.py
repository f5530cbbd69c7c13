"""Remedies in the panels' words."""

from motionmodel.errors import InputError, Remedy, Wording

_CONTROLS = {
    "model": "the 3D image under Patient",
    "images": "the 3D image under Patient",
    "phases": "the 3D image under Patient",
    "setup": "the set-up under Patient",
    "landmarks": "the landmarks under Patient",
    "roi": "the contours under Patient",
    "target": "the target",
    "planning_itv": "the planning ITV under Decision",
    "planning_ptv": "the planning PTV under Decision",
    "prescription_gy": "the prescription under Dose",
    "scan_trace": "the trace of the 4D scan under Patient",
    "surrogate": "the trace under Patient",
    "surrogate_offset_s": "the trace's offset under Patient",
    "fractions": "the fractions under Margins",
    "systematic_mm": "the systematic error under Margins",
    "random_mm": "the random error under Margins",
    "method": "the method",
    "methods": "the methods",
    "weights": "the weights",
    "port": "the port under Live",
    "steps": "the steps",
    "start": "the weights under Start from",
    "device": "the device under Run on, in Motion Train",
    "correct": "'Correct it by each frame' under Method",
    "train": "'Train the networks'",
}
"""By the name of the input that each sets."""


_WORKFLOWS = {
    "fit": "in Motion Track",
    "track": "in Motion Track",
    "serve": "with Serve, under Live",
    "reconstruct": "in Motion Reconstruct",
    "train": "in Motion Train",
}

_RESAVE = "save it again with its geometry and timing"
_WORKAROUNDS = {
    "spacing_mm": _RESAVE,
    "plane": _RESAVE,
    "interval_s": _RESAVE,
    "series": "put each series in a folder of its own",
    "drawn_on": "open the image that it was drawn on first",
    "drawn_on_phase": "go to its phase under Patient, and mark it as drawn there",
    "dose": "open an RTDOSE under Dose",
    "out": "choose another folder or name",
    "plan": "put every RTPLAN of it in its folder",
    "warm_up_s": "use more of each cine",
}
"""What to do in place of giving an input that has no control."""


class PanelWording(Wording):
    """Offers only the remedies that a panel has."""

    def sentence(self, remedy: Remedy) -> str | None:
        name, words = remedy.name, remedy.words
        if remedy.action == "run":
            return f"{words} {_WORKFLOWS[name]}" if name in _WORKFLOWS else None
        if name not in _CONTROLS:
            return _WORKAROUNDS.get(name) if remedy.action == "give" else None
        return {
            "give": f"choose {words} as {_CONTROLS[name]}",
            "omit": f"clear {_CONTROLS[name]}",
            "enable": f"tick {_CONTROLS[name]} {words}",
            "check": f"check that {_CONTROLS[name]} {words}",
        }[remedy.action]


def worded(error: Exception | str) -> str:
    """What a panel says of a wrong input or an unusable file."""
    return PanelWording()(error.cause, error.remedies) if isinstance(error, InputError) else str(error)
