"""The module's self-test: its real job on a small simulated scan, checked against the true motion."""

from motionmodel.panels.host import Host
from motionmodel.panels.reconstruct.panel import ReconstructPanel
from motionmodel.phantom.acquisition import Protocol
from motionmodel.scene.logic.reconstruct import sample_scan
from motionmodel.scene.nodes.images import frame_count

_MOST_MISMATCH_MM = 0.8
_LEAST_SPAN = 0.8


def self_test(host: Host) -> None:
    """Sort in the panel, and raise unless each volume's slices truly share a state and the volumes span a breath."""
    panel = ReconstructPanel(host)
    try:
        scan = sample_scan(Protocol(positions=6, frames=45, interval_s=0.25, pixel_mm=4.0))
        panel.start_on(panel.logic.take(lambda _: scan.series))
        panel.tasks.wait()
        panel.reconstruct()
        panel.tasks.wait()
        if (result := panel.logic.result) is None or frame_count(panel.logic.node) != len(result.image):
            raise AssertionError("Sorting put no 4D image in the scene.")
        mismatch_mm, span = scan.score(result.position_numbers, result.sorting.frames)
        if not (mismatch_mm < _MOST_MISMATCH_MM and span > _LEAST_SPAN):
            raise AssertionError(f"Slices disagree by {mismatch_mm:.1f} mm, and span {span:.0%} of the breathing.")
    finally:
        panel.cleanup()
