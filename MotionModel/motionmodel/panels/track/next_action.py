"""What the main button does, which depends on what has been loaded and done."""

from dataclasses import dataclass

from motionmodel.scene.inputs import volume_nodes
from motionmodel.scene.logic.method_choice import describe_weights
from motionmodel.scene.nodes.images import frame_count
from motionmodel.scene.session import Session
from motionmodel.translation import tr as _


@dataclass(frozen=True)
class Action:
    """``key`` is ``track``, ``phases``, or the step to turn to."""

    key: str
    text: str
    tip: str = ""


def _tracking(session: Session) -> Action | None:
    """None if the result is that of the present choices."""
    settings, study = session.settings, session.study and session.studies.current
    if study is None and settings.cine is None:
        return Action("track", _("Follow the trace"), _("Drive the 4D image's motion by the trace, and assess it."))
    if study is None:
        return Action("track", _("Track the cine"), _("Follow every structure through every frame, and assess it."))
    other_weights = study.weights and study.weights != describe_weights(settings.weights)
    if study.cine and (settings.method != study.method or other_weights):
        return Action("track", _("Track again with {method}").format(method=settings.method))
    if study.settings_changed:
        return Action("track", _("Track again"), _("The set-up, the timing or the trace has changed."))
    if unmeasured := study.unmeasured():
        text = _("Track again to measure {name}") if len(unmeasured) == 1 else _("Track again to measure them all")
        return Action("track", text.format(name=unmeasured[0][:20]), _("It was drawn or changed after tracking."))
    return None


def choose(session: Session, step: str) -> Action | None:
    """For the step with this key."""
    settings = session.settings
    if settings.cine or (settings.trace and settings.image):
        if action := _tracking(session):
            return action
    elif session.studies.phase_model() is None:
        if sum(map(frame_count, volume_nodes(settings))) < 2:
            return None
        return Action("phases", _("Play and assess the phases"), _("Follow every structure from phase to phase."))
    return Action("Motion", _("Show the motion")) if step == "Patient" else None
