"""A model that an external trace drove. It has no frames, so it gets a player of its own."""

from motionmodel.methods.table import DEFAULT
from motionmodel.scene.nodes.clock import add_player
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.translation import tr as _


class TrackedTrace(TrackedCine):
    def _read_source(self) -> None:
        self.method, times_s = DEFAULT, self.original.states.times_s
        self.player = add_player(self._nodes, self.name, times_s, "s", (len(times_s) - 1) / (times_s[-1] - times_s[0]))

    def frame_at(self, step: int) -> int | None:
        return None

    def moment(self, step: int) -> str:
        return _("{seconds:.1f} s of the trace").format(seconds=self.paths.times_s[step])

    def verdict(self, step: int) -> tuple[str, bool]:
        if self.original.provenance.scan_trace is None:
            return _("inferred, at an assumed scale"), True
        return super().verdict(step)

    def unmeasured(self) -> list[str]:
        return []
