"""The values that set how targets are measured. A value with no unit in its name is a ratio or a count.

They were chosen on the test bed's tuning seeds and on the ``landmarks`` benchmark (docs/figures.md). A mismatch is one
less the NCC.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class MatchPrior:
    """How far a kind of match is believed against the fit of the whole.

    Attributes:
        prior_mm: How far that fit is usually out, in the plane.
        power: That prior widens to the match by this power of the share of the mismatch that the match removes.
        aliasing: The match's error for each mm by which a frame's pixels are coarser than the working ones.
        far_ncc: The least for a match far from that fit.
    """

    prior_mm: float
    power: int
    aliasing: float
    far_ncc: float


@dataclass(frozen=True)
class PatchTuning:
    finest_mm: float = 1.3
    coarsest_mm: float = 2.0
    blur_mm: float = 1.0
    window_mm: float = 12.0  # The radius around a landmark that is in no distinct object.
    least_window_mm: float = 6.0
    margin_mm: float = 3.0  # Of what lies around an object, in its window.
    largest_mm: float = 36.0  # A region that reaches farther from its centroid is followed by its outline alone.
    near_mm: float = 3.5
    wide_mm: float = 28.0  # A tumour or an insert may move 25 mm on its own.
    beside_mm: float = 6.0  # The width over which a match in the plane stops saying where a target beside it is.
    shared_mm: float = 12.0  # The same for one target's residual and another target.
    least_ncc: float = 0.55
    good_ncc: float = 0.7  # For a match to count as measured.
    lost_ncc: float = 0.45
    fall: float = 0.06  # Below the usual NCC, at which the search widens.
    least_mismatch: float = 0.02
    held_cost: float = 1.1  # Each multiplies a candidate's mismatch, against that of the one at the model's place.
    far_cost: float = 1.8
    unique: float = 0.6  # A far match may have this share of the mismatch of any other place.
    clean_ncc: float = 0.97  # Below it, an object is also sought robustly. The next four are of that search's score.
    robust_mm: float = 6.0
    least_share: float = 0.42
    good_share: float = 0.55
    better_share: float = 0.05  # Over the plain peak's.
    clear_share: float = 0.12  # Over any other, for a far peak.
    rival: float = 0.5  # The error that a better match which was passed over adds, as a share of its distance.
    least_contrast: float = 0.45  # Of the usual.
    unfaded: float = 0.85  # Of the usual contrast or NCC, below which a target may be leaving the plane.
    faded: float = 0.8  # The error once it has gone, as a share of its way out of the slice.
    visible_noises: float = 2.5  # The contrast at which a target should show.
    edge_noises: float = 2.0  # The step at which a landmark is taken to be in an object.
    least_object_mm: float = 4.5  # A smaller one can leave a slice in an ordinary breath.
    least_object_pixels: float = 1.5
    object_share: float = 0.4  # Of a template's variance, for it to show an object.
    redundancy_mm2: float = 60.0  # The area that counts as one measurement.
    objects: MatchPrior = MatchPrior(0.5, 4, 0.6, 0.7)
    texture: MatchPrior = MatchPrior(0.3, 10, 0.7, 0.87)  # The fit has used it already, and it has many likenesses.
    sharp_mm: float = 1.2  # The deviation along its worst direction up to which a match counts as measured.
    depths_mm: tuple[float, ...] = (
        -6.0,
        -3.0,
        3.0,
        6.0,
    )  # Where a target that matches badly is sought through the plane.


@dataclass(frozen=True)
class OutlineTuning:
    """Mismatches here are shares of the variance across the outline's own edge."""

    node_spacing_mm: float = 3.0
    least_nodes: int = 16
    most_nodes: int = 160
    inner_mm: float = 10.0  # An organ's outline is carried by tissue this far inside, clear of what it slides along.
    inner_points: int = 30
    affine_mm: float = 20.0
    organ_reach_mm: int = 10
    organ_swap: float = 0.1
    organ_pull: float = 0.001  # For each mm², as are the other pull and both bends.
    organ_bend: float = 0.02
    agreement_mm: float = 1.5  # RMS, between the edge and the fit of the whole, for the fit to prevail.
    lesion_harmonics: float = 4.0
    lesion_reach_mm: int = 5
    lesion_pull: float = 0.001
    lesion_bend: float = 0.015
    least_gain: float = 0.3  # The fall in mismatch, over what is left, at which a lesion's shape begins to change.
    full_gain: float = 0.9
    least_change_pixels: float = 0.2  # RMS, below which a change of shape is partly the pixels' own doing.
    good: float = 0.6
    bad: float = 0.95


PATCH, OUTLINE = PatchTuning(), OutlineTuning()
