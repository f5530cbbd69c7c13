"""The values that set what a patient model allows. A value with no unit in its name is a ratio or a count.

They were chosen on the ``liver``, ``4dct`` and ``phantom`` benchmarks (docs/figures.md). The anatomy that one volume is
assumed to have is described where it is used, in ``body_wall`` and ``population_prior``.
"""

from dataclasses import dataclass

from motionmodel.motion.model import Evidence


@dataclass(frozen=True)
class PriorScales:
    """How far a patient's breaths may differ from the one that a model is built on, as standard deviations.

    ``gain``, ``organs`` and ``wall`` are shares of the breath's size, and vary over ``length_mm``. ``rigid``
    is the share by which the organs shift and turn as one. ``unexplained`` is the share that no mode can remove, away
    from sliding surfaces. ``drift_mm`` is how far the organs may be from their place at rest.
    """

    gain: float
    organs: float
    wall: float
    rigid: float
    length_mm: float
    unexplained: float
    modes: int = 44
    drift_mm: float = 1.5


@dataclass(frozen=True)
class BasisTuning:
    finest_spacing_mm: float = 4.0
    most_nodes: int = 90_000
    path_modes: int = 5  # For the usual breath at every depth.
    phase_modes: int = 8  # For what that leaves of a 4D image.
    path_step_mm: float = 1.25
    deepest_breath_mm: float = 36.0
    highest_exhale_mm: float = 26.0  # Above a single volume, which may have been taken at inhale.
    shift_mm: float = 0.5  # The prior on a shift of the whole patient, of which one plane says little.
    at_rest_voxels: float = 0.04  # The error at the reference's own depth.
    misplaced_slide: float = 0.5  # The error near a sliding surface, as a share of the slide.
    scatter_mm: float = 5.0  # A DVF's detail below this is taken for noise.
    usual_scatter: float = 0.017  # As a share of the breath, measured in registrations of real liver MRI.
    # Coarse images give smooth DVFs, but not right ones. So errors scale with at least these: of the breath, in voxels.
    least_error_scale: float = 0.45
    least_error_scale_voxels: float = 2.0
    least_motion_mm: float = 1.0
    least_likeness: float = 0.67  # Measured: registered volumes of one person score above 0.8, and of two up to 0.58.


BASIS = BasisTuning()
PRIOR_SCALES: dict[Evidence, PriorScales] = {
    "volume": PriorScales(0.2, 0.1, 0.06, 0.06, length_mm=55.0, unexplained=0.05, modes=56),
    "pair": PriorScales(0.14, 0.036, 0.015, 0.033, length_mm=47.0, unexplained=0.07, drift_mm=0.8),
    "4d": PriorScales(0.12, 0.045, 0.022, 0.033, length_mm=50.0, unexplained=0.06, modes=40, drift_mm=1.1),
}
