"""Every setting of the solver that is chosen, and not learned from the user's data."""

from dataclasses import dataclass

Triple = tuple[float, float, float]  # for a box's x, y and size, in object sizes


@dataclass(frozen=True)
class SolverConfig:
    """The defaults suit tables, people and vehicles alike. Log evidence is in nats."""

    # Boxes
    match_classes: bool = True  # boxes of different classes never share an object
    upright_aspect: float = 1.5  # height over width from which boxes are of people, or the like
    upright_width: float = 0.2  # the power of width in their size; 0.5 for other objects
    shape_noise: Triple = (0.3, 0.3, 0.5)  # added for each unit by which a class's log shape varies
    border_pixels: float = 1.5  # an edge this near the image's was probably clipped
    clipped_noise: tuple[float, float] = (0.15, 0.25)  # added to a clipped box's centre and size
    least_score: float = 0.05  # a detector's score under this share of its best says no more
    repeat_radius: float = 0.1  # boxes of a camera this close, in object sizes, count as one sighting

    # Residuals
    degrees_of_freedom: float = 3.0  # of their Student distribution
    usual_noise: Triple = (0.06, 0.06, 0.12)  # their scale, until it is measured
    noise_range: tuple[Triple, Triple] = ((0.01, 0.01, 0.03), (0.2, 0.2, 0.25))
    least_pooled_noise: Triple = (0.025, 0.04, 0.03)  # cameras fitted to their own matches look too exact
    noise_prior_boxes: float = 8.0  # how many boxes the usual noise counts for
    damping: tuple[float, float] = (0.3, 0.02)  # of bundle adjustment, for one scene and for many
    hidden_shift: float = 0.5  # how far the centre moves for each unit of size that occlusion takes
    stray_prior: float = 0.15  # share of the prior's precision for a box that other views passed over

    # Appearance, as log-likelihood ratios
    typical_affinity: float = 6.0  # the most for a typical true pair: identical copies make more false
    affinity_limit: float = 10.0  # the most for any pair: a box may show something other than its object
    strong_encoder: float = 0.4  # the strength, from 0 to 1, from which it may overrule given cameras
    least_belief: float = 0.4  # in neighbours no nearer than luck: a scene of copies looks like that too

    # Grouping
    waves: tuple[int, ...] = (1, 1, 2)  # views of one scene that are placed together; then come all the rest
    steady_members: int = 4  # boxes from which an object may change in several views at once
    settled_share: tuple[float, float] = (0.03, 0.005)  # of labels changed in a last round: one scene, many
    decided_margin: float = 1.5  # so is one that leaves no box less sure than these log-odds
    adjustment_steps: int = 3  # of bundle adjustment in a round, for estimated cameras
    rounds: int = 4  # of refining and regrouping one scene
    passes: int = 12  # over all views, within a round
    attempts: int = 3  # at the cameras of one scene
    usual_recall: float = 0.9  # the share of the objects in a camera's sight that it has a box for
    recall_prior_boxes: float = 50.0  # how many boxes that counts for
    recall_limit: float = 2.0  # log-odds by which a camera's own recall may move the cut
    restart_margin: float = 4.0  # a scene with a box less sure than these log-odds is grouped a second time
    restart_share: float = 0.05  # of the boxes must be so, where appearance helps estimated cameras
    certain_margin: float = 8.0  # log-odds beyond which a box's place is no surer

    # Registering a view by RANSAC
    draws: int = 400  # for one scene
    pooled_draws: int = 4000
    shortlist: tuple[int, int] = (8, 32)  # objects considered for each box, at least and at most
    registered_matches: int = 3200  # of a view's boxes with those objects, over all scenes
    judging_matches: int = 600  # that score each raw hypothesis
    refined: int = 10  # hypotheses, at least
    refining_steps: int = 6  # that each takes
    quick_share: float = 0.25  # of the draws, in a short search that comes first
    quick_refined: int = 3  # its hypotheses
    quick_steps: int = 4  # and their steps
    quick_evidence: float = 1.5  # for each box, from which that search is enough
    # In object sizes: of the centre as a hypothesis starts and ends its refinement, and of the size.
    loose_tolerances: Triple = (0.4, 0.15, 0.25)  # for the few matches of one scene
    tight_tolerances: Triple = (0.25, 0.08, 0.12)  # for pooled crowds, where loose ones fit any camera
    planar_noise: Triple = (0.15, 0.15, 0.18)  # parallax counts as noise until cameras have a fourth column
    accepted_evidence: float = 3.0  # for a camera
    clear_evidence: float = 15.0  # for a camera that is accepted without trying other views first

    # Judging the cameras of one scene
    convincing_evidence: float = 1.5  # for each box, to spare a view another attempt
    lagging_share: float = 0.6  # unless that is under this share of the best view's
    contradicting_evidence: float = -1.5  # a view's total, below which its camera is set aside
    unconfirmed_confidence: float = 0.93  # the most on one witness: an unfitted encoder, or a loose estimate
    chance_evidence: float = 0.25  # for each matched box; wrong cameras get about zero
    unmatched_weight: float = 0.4  # of a box left without its look-alike, which may be another copy
    appearance_slack: float = 0.8  # what a box can lose to appearance that tells nothing

    # The ground
    size_spread: float = 0.1  # of standing objects' log sizes, at least
    standing_spread: float = 0.25  # and at most, for z = 0 to pass as their ground

    # Pooling scenes
    searched: tuple[int, int] = (128, 3_000)  # scenes and boxes, at most, in the search for a rig
    fitted: tuple[int, int] = (256, 10_000)  # and in its last fit
    refitted_boxes: int = 600  # for each camera, at most, where a calibration gives the start
    warped_sightings: float = 50.0  # that a camera needs for a learned warp
    warp_prior: float = 0.1  # the deviation of its coefficients
    refitted_sightings: float = 20.0  # that a calibrated camera needs to be refitted
    flexibility_cost: float = 0.1  # share of agreement that parallax, and then a warp, must each add
    pooled_attempts: int = 6
    fitted_evidence: float = 20.0  # what fitting gives even a wrong camera, in all
    clear_agreement: float = 3.0  # for each box, that ends the search
    least_agreement: float = 0.4  # log evidence for each box, over another moment's, of a camera that holds
    stretch_sightings: float = 30.0  # over which a camera's level of agreement is measured
    suspect_share: float = 0.35  # of that level, under which a stretch of scenes is examined
    suspect_evidence: float = 15.0  # by which the stretch must fall short in all
    moved_ratio: float = 2.0  # by which a camera found afresh must agree better, for the old one to be wrong
    idle_certainty: float = 0.7  # of a camera that should see the others' objects and agrees with none
    window: tuple[int, int] = (5_000, 50_000)  # scenes and boxes, at most, that are pooled at a time
    stream_scenes: int = 256  # the same for a stream of unknown length, whose results wait that long
    seed_scenes: tuple[int, ...] = (12, 48)  # on which a run's rig is sought, where cameras move
    shortest_run: int = 4  # scenes that are worth pooling although each shows its own cameras
    diagnosed: tuple[int, int] = (24, 600)  # scenes and boxes on which mistakes in a calibration are tried

    # Fitting weights on labelled scenes
    validation: tuple[int, int] = (60, 9_000)  # scenes and boxes, at most
    scale_pairs: int = 30  # with fewer, each scene's own distances give a better scale
    rivals: int = 6  # exchanges kept for each box: the others are too clearly wrong to teach anything
    cue_pull: float = 10.0  # towards the default weights, which a tiny set therefore keeps
    confidence_pull: float = 1.0
    missed_share: float = 0.05  # of boxes, which a scene's thinned copy loses
    alone_share: float = 0.1  # of objects, which it shows in one view only


DEFAULT_CONFIG = SolverConfig()
