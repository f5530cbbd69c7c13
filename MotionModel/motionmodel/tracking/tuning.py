"""The values that set how frames are tracked and judged. A value with no unit in its name is a ratio or a count.

Each class names the benchmarks (docs/figures.md) on which its values were chosen. A value of other origin says so.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitLevel:
    """Pixel size, blur, width of local normalisation, how many pixels are compared, and the step that ends the fit."""

    spacing_mm: float
    blur_mm: float
    window_mm: float
    pixels: int
    settled_mm: float


@dataclass(frozen=True)
class GlobalFitTuning:
    """The fit of a 3D model to a frame. From ``liver`` and ``phantom``, with the counts cut to meet ``speed``."""

    levels: tuple[FitLevel, ...] = (
        FitLevel(3.6, 3.0, 16.0, 500, 0.8),
        FitLevel(1.8, 1.1, 10.0, 1100, 0.35),
    )
    max_iterations: int = 3  # At each level, and twice as many from a cold start.
    depth_deviation: float = 0.3  # Of the prior along the usual breath, in breaths.
    outlier_residual: float = 0.33  # In local contrasts: the width of the Cauchy weight.
    half_weight_sliding: float = 0.12  # Of ``PatientModel.sliding``: a smooth basis is least right at such a surface.
    # Slice profiles are only roughly known, so a pixel is as wrong as the image changes over this distance through the
    # plane. A model of one volume has nothing better to say how tissue crosses the plane, and takes the second value.
    partial_volume_mm: float = 3.0
    assumed_partial_volume_mm: float = 0.75
    partial_volume_voxels: float = 0.35  # At least. With less, a fit to coarse CT can swing through the plane.
    pixel_redundancy: float = 6.0  # Neighbours repeat each other's errors, so this many count as one measurement.
    least_redundancy: float = 1.5  # Pixels coarser than a level's repeat less, down to this.
    phantom_through_plane: float = 0.1  # The weight of a pixel's slope through the plane, where one part moves alone.
    sudden_fall: float = 0.9  # Of the usual match. Below it, the fit starts again from the usual breath.
    loosened_shift_mm: float = 2.0  # Added to the prior on a shift of the whole patient, once one has shown.


@dataclass(frozen=True)
class SetupSearchTuning:
    """The search for a shift of the patient. From ``phantom``; the reaches are chosen to exceed usual set-up errors."""

    spacing_mm: float = 3.5
    in_plane_mm: float = 30.0
    through_plane_mm: float = 16.0
    layer_mm: float = 4.0
    least_shift_mm: float = 2.5  # A smaller one is left to the fit.
    least_gain: float = 0.2  # The share of the mismatch that a shift must remove.
    good_match: float = 0.8  # Above it, edges are not tried in place of brightness.
    max_iterations: int = 8
    rejected_frames: int = 3  # In a row, before the search is repeated.
    # The rest are from the test bed's turned patients.
    turn_degrees: float = 3.0  # The prior's deviation about each axis.
    least_turn_deviations: float = 3.0  # Of the turn from none, by its covariance.
    settled_degrees: float = 0.7
    turn_rounds: int = 3
    least_inverse_mm: float = 4.0  # How far apart a set-up and its inverse must put the frame, to be told apart.
    near_inverse: float = 0.3  # Of that distance: how near to the inverse the patient must be found.


@dataclass(frozen=True)
class AdaptationTuning:
    """What is learned from recent residuals. From the radii of ``liver`` and ``phantom``."""

    trend_memory: float = 0.95  # For each frame, as is the other memory.
    most_leverage: float = 0.25  # Of a depth on the trend, for its residual to count as known.
    noticed_shift_mm: float = 0.25
    scale_memory: float = 0.7
    least_scale: float = 0.05
    least_scale_if_moved: float = 0.5  # A patient who has shifted has also turned, which one plane cannot show.


@dataclass(frozen=True)
class VisibilityTuning:
    """Whether a plane shows the depth of breath. From planes across the test bed's subjects and phantoms."""

    spacing_mm: float = 3.0
    edge_percentile: float = 85.0
    least_area_mm2: float = 80.0  # Of moving edge: about that of a 10 mm sphere.
    organ_percentile: float = 98.0
    half_seen: float = 0.35
    steepness: int = 6
    mean_depth: float = 0.4  # Of free breathing, in breaths, as is the next.
    depth_spread: float = 0.4


@dataclass(frozen=True)
class VerdictTuning:
    """Which frames are trusted. Matches are correlations. From the good and corrupted frames of ``phantom``."""

    least_match: float = 0.45
    # What another patient's slice can reach, and less for each mm of width. From cropped real liver MRI.
    chance: float = 0.92
    chance_per_mm: float = 0.002
    chance_less_for_edges: float = 0.25
    most_fall_within_chance: float = 0.1
    least_share_of_usual: float = 0.75
    most_unmatched: float = 0.3  # Of the image.
    fall_per_depth: float = 0.2  # A model explains a deep breath less well: by this share for each breath of depth.
    recent_frames: int = 31
    untrusted_breaths: float = 0.7  # The deviation of an untrusted frame's state.


@dataclass(frozen=True)
class Detail:
    """For a cine whose noise leaves ``least_match``: the window of the finest scale's local mean, and its stiffness."""

    least_match: float
    window_pixels: float
    stiffness: float
    stride: float = 1.0  # Central differences understate the slopes of the finest detail, so its steps overshoot.


@dataclass(frozen=True)
class InPlaneTuning:
    """Tracking with no 3D model. From ``cine``, with the counts cut to meet ``speed``."""

    node_spacing_mm: float = 14.0
    most_nodes: int = 520
    finest_mm: float = 1.3
    most_pixels: int = 26_000
    details: tuple[Detail, ...] = (Detail(0.95, 1.5, 0.007, 0.8), Detail(0.8, 3.0, 0.014), Detail(0.0, 6.0, 0.014))
    least_fine_match: float = 0.7  # Below it, fine detail is leaving the plane, and the last of those is used.
    stiffness: float = 0.014  # Between neighbouring nodes, against squared slopes of the normalised image per mm².
    middle_stiffness: float = 0.0085
    stride_per_misfit: float = 2  # Noise in the slopes makes a Gauss-Newton step too short.
    settled_pixels: float = 0.08
    # The most steps at the coarse, middle and fine scale.
    steps_if_familiar: tuple[int, int, int] = (0, 1, 2)
    steps_if_new: tuple[int, int, int] = (3, 3, 2)
    steps_if_lost: tuple[int, int, int] = (4, 4, 2)
    lost_share_of_usual: float = 0.85  # Below this match, a shift of the whole image is tried.
    first_usual_match: float = 0.8
    least_first_match: float = 0.6  # For a frame unlike the reference, with no trusted one to compare it with.
    most_fall: float = 0.14  # A lattice can bend even a stranger into a fair match, so only a sudden fall shows one.
    longest_carry_s: float = 0.3  # How far the older of alternating planes is extrapolated.
    key_frames: int = 64
    same_likeness: float = 0.965  # Correlations of thumbnails, as is the next.
    familiar_likeness: float = 0.85
    strange_likeness: float = 0.68  # A frame less like any before must match better than a stranger could.
    recall_width: float = 0.15
    refinement: float = 0.2  # How far a key frame's nodes move towards those of a frame that looks the same.
    # A node's variance in mm² is the sum that these weights make, over the information that the frame gives on it.
    variance_per_misfit: float = 0.014
    variance_per_stretch: float = 0.00045
    least_variance: float = 0.00005
    least_information: float = 0.002


GLOBAL_FIT, SETUP_SEARCH, ADAPTATION = GlobalFitTuning(), SetupSearchTuning(), AdaptationTuning()
VISIBILITY, VERDICT, IN_PLANE = VisibilityTuning(), VerdictTuning(), InPlaneTuning()
