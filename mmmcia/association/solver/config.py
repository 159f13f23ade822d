"""Every setting of the solver that is chosen, and not learned from the user's data."""

from dataclasses import dataclass

Triple = tuple[float, float, float]  # for a box's x, y and size, in object sizes


@dataclass(frozen=True)
class SolverConfig:
    """The defaults suit tables, people and vehicles. Log evidence is in nats, and noise in object sizes."""

    # Boxes
    #: Whether boxes of different classes are kept in different objects.
    match_classes: bool = True
    #: Boxes are upright, as people's are, if most have this height over width or more.
    upright_aspect: float = 1.5
    #: The power of the width in an upright box's size; it is 0.5 for other boxes.
    upright_width: float = 0.2
    #: Noise added to a box for each unit by which its class's log aspect ratio varies.
    shape_noise: Triple = (0.3, 0.3, 0.5)
    #: A box whose edge is this near the image's counts as clipped.
    border_pixels: float = 1.5
    #: Noise added to a clipped box's centre and to its size.
    clipped_noise: tuple[float, float] = (0.15, 0.25)
    #: A detector's scores are floored at this share of its best one.
    least_score: float = 0.05
    #: A camera's boxes that are this close, in object sizes, count as one sighting.
    repeat_radius: float = 0.1

    # Residuals
    #: Of the residuals' Student distribution.
    degrees_of_freedom: float = 3.0
    #: The residuals' scale until it has been measured.
    usual_noise: Triple = (0.06, 0.06, 0.12)
    #: The least and the most that a measured scale may be.
    noise_range: tuple[Triple, Triple] = ((0.01, 0.01, 0.03), (0.2, 0.2, 0.25))
    #: The least scale over many scenes: cameras fitted to their own matches look too exact.
    least_pooled_noise: Triple = (0.025, 0.04, 0.03)
    #: How many boxes' weight ``usual_noise`` has against the measured scale.
    noise_prior_boxes: float = 8.0
    #: Of bundle adjustment's steps, for one scene and for many.
    damping: tuple[float, float] = (0.3, 0.02)
    #: How far a box's centre moves for each unit of size that occlusion takes from it.
    hidden_shift: float = 0.5
    #: The prior's weight for an object seen once, although other views should have seen it.
    stray_prior: float = 0.15

    # Appearance, as log-likelihood ratios
    #: The most that a typical true pair gets, since identical copies look as alike.
    typical_affinity: float = 6.0
    #: The most for or against any pair, since a box may show something other than its object.
    affinity_limit: float = 10.0
    #: The encoder's strength, from 0 to 1, from which it may overrule given cameras.
    strong_encoder: float = 0.4
    #: The weight of an encoder of strength 0, which a good one has on a scene of identical copies.
    least_belief: float = 0.4

    # Grouping
    #: How many views of one scene are placed at each step; the rest then go together.
    waves: tuple[int, ...] = (1, 1, 2)
    #: An object with this many boxes may change in several views in one pass.
    steady_members: int = 4
    #: A round that changes at most this share of labels is the last: for one scene, and for many.
    settled_share: tuple[float, float] = (0.03, 0.005)
    #: A round that leaves every box with a wider margin, in log-odds, is the last.
    decided_margin: float = 1.5
    #: Steps of bundle adjustment in each round, for estimated cameras.
    adjustment_steps: int = 3
    #: The most rounds of refining the cameras and regrouping one scene.
    rounds: int = 4
    #: The most passes over all views within a round.
    passes: int = 12
    #: The most attempts at the cameras of one scene.
    attempts: int = 3
    #: The most further attempts that seek only some of those cameras again.
    further_repairs: int = 3
    #: The share of the objects in a camera's sight that it has a box for, until that is measured.
    usual_recall: float = 0.9
    #: How many boxes' weight ``usual_recall`` has.
    recall_prior_boxes: float = 50.0
    #: The most log-odds by which a camera's measured recall moves the threshold for a match.
    recall_limit: float = 2.0
    #: A scene with a box under this margin, in log-odds, may be grouped a second time.
    restart_margin: float = 2.0
    #: With embeddings, that takes this share of such boxes, and estimated cameras.
    restart_share: float = 0.05
    #: Margins are capped at these log-odds.
    certain_margin: float = 8.0

    # Registering a view by RANSAC
    #: RANSAC samples for a view of one scene.
    draws: int = 400
    #: RANSAC samples for a view of many scenes.
    pooled_draws: int = 4000
    #: The least and the most objects that a box is compared with.
    shortlist: tuple[int, int] = (8, 32)
    #: The most pairs of a box and an object from which a view is registered.
    registered_matches: int = 3200
    #: The most of those pairs on which a raw hypothesis is scored.
    judging_matches: int = 600
    #: The least number of hypotheses that are refined.
    refined: int = 10
    #: The reweighted least-squares steps that refine a hypothesis.
    refining_steps: int = 6
    #: The share of the samples that is drawn in a first, short search.
    quick_share: float = 0.25
    #: The hypotheses that the short search refines.
    quick_refined: int = 3
    #: The steps that refine each of them.
    quick_steps: int = 4
    #: The log evidence for each box from which the short search is enough.
    quick_evidence: float = 1.5
    #: Residual scales for one scene: the centre's at the first and the last step, and the size's.
    loose_tolerances: Triple = (0.4, 0.15, 0.25)
    #: The same for many scenes, where loose ones would let a crowd fit any camera.
    tight_tolerances: Triple = (0.25, 0.08, 0.12)
    #: The residuals' scale while cameras are homographies, for which parallax is noise.
    planar_noise: Triple = (0.15, 0.15, 0.18)
    #: The least log evidence for a camera.
    accepted_evidence: float = 3.0
    #: The log evidence from which a camera is accepted before the other views are tried.
    clear_evidence: float = 15.0

    # Judging the cameras of one scene
    #: A view with less log evidence for each box gets another attempt at its camera.
    convincing_evidence: float = 1.5
    #: So does a view with less than this share of the best view's.
    retry_share: float = 0.45
    #: A view with less log evidence in all has its camera set aside.
    contradicting_evidence: float = -1.5
    #: The highest confidence that rests only on an unfitted encoder, or on a loose estimate.
    unconfirmed_confidence: float = 0.93
    #: With less log evidence for each matched box, all cameras are set aside.
    chance_evidence: float = 0.25
    #: The weight, against its camera, of a box that is left without its look-alike, perhaps a copy.
    unmatched_weight: float = 0.4
    #: The log evidence that a box may lose to appearance before that counts against its camera.
    appearance_slack: float = 0.8

    # The ground
    #: The least deviation of standing objects' log sizes.
    size_spread: float = 0.1
    #: The most that their sizes may deviate for z = 0 to be taken as their ground.
    standing_spread: float = 0.25

    # Pooling scenes
    #: The most scenes and boxes on which a rig is sought.
    searched: tuple[int, int] = (128, 3_000)
    #: The most scenes and boxes to which a rig is fitted.
    fitted: tuple[int, int] = (256, 10_000)
    #: The most boxes for each camera to which a calibration is refitted.
    refitted_boxes: int = 600
    #: The sightings that a camera needs for a learned warp.
    warped_sightings: float = 50.0
    #: The prior deviation of the warp's coefficients.
    warp_prior: float = 0.1
    #: The sightings that a calibrated camera needs to be refitted.
    refitted_sightings: float = 20.0
    #: The share by which parallax, and then a warp, must each raise the agreement to be kept.
    flexibility_cost: float = 0.1
    #: The most attempts at a rig.
    pooled_attempts: int = 6
    #: The log evidence that even a wrong camera gains, in all, by being fitted.
    fitted_evidence: float = 20.0
    #: The agreement for each box that ends the search for a rig.
    clear_agreement: float = 3.0
    #: The agreement for each box from which a camera holds.
    least_agreement: float = 0.4
    #: A camera with less than this share of the best one's agreement is sought again.
    lagging_share: float = 0.6
    #: The sightings over which a camera's usual agreement is measured.
    stretch_sightings: float = 30.0
    #: Scenes in which a camera has less than this share of its usual agreement are examined.
    suspect_share: float = 0.35
    #: They must also fall short by this much log evidence in all.
    suspect_evidence: float = 15.0
    #: A camera has moved if one that is found afresh agrees this many times as well.
    moved_ratio: float = 2.0
    #: The trust in a camera that should see the others' objects and agrees with none.
    idle_certainty: float = 0.7
    #: The most scenes and boxes that are pooled at a time.
    window: tuple[int, int] = (5_000, 50_000)
    #: The most scenes of a stream of unknown length that are pooled, and so wait for their results.
    stream_scenes: int = 256
    #: The numbers of scenes on which a rig is sought where cameras move between runs.
    seed_scenes: tuple[int, ...] = (12, 48)
    #: Shorter runs are not pooled if each of their scenes shows its own cameras surely.
    shortest_run: int = 4
    #: The most scenes and boxes on which the usual mistakes in a calibration are tried.
    diagnosed: tuple[int, int] = (24, 600)
    #: How many of those mistakes, the likeliest, are tried with a full refit.
    refitted_mistakes: int = 4

    # Solving by geometry first, with the general encoder
    #: The fewest scenes that are tried by their boxes alone first.
    fewest_unembedded: int = 24
    #: The agreement for each box that every camera needs. From there on, appearance finds no better rig.
    sound_agreement: float = 1.0
    #: A scene with a box of less confidence is embedded.
    decided_confidence: float = 0.98
    #: The fewest scenes that are embedded if any is, so that the scale of distances can be fitted.
    scale_scenes: int = 8

    # Fitting weights on labelled scenes
    #: The most scenes and boxes on which weights are fitted.
    validation: tuple[int, int] = (60, 9_000)
    #: With fewer true pairs, the scale of distances is left to each scene.
    scale_pairs: int = 30
    #: The exchanges that are kept for each box; the rest are too clearly wrong to teach anything.
    rivals: int = 6
    #: The L2 penalty towards the default cue weights, which a tiny set therefore keeps.
    cue_pull: float = 10.0
    #: The same for the weights of the confidence.
    confidence_pull: float = 1.0
    #: The share of its boxes that a scene's thinned copy loses.
    missed_share: float = 0.05
    #: The share of its objects that the thinned copy shows in one view only.
    alone_share: float = 0.1


DEFAULT_CONFIG = SolverConfig()
