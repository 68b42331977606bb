"""Candidates that share ORB keypoints (Rublee et al. 2011), which survive rotation and deep crops."""

import cv2
import numpy as np

from farm.data.copies.candidates import Candidates
from farm.data.decode import shrink

LEAST_SIDE = 128  # smaller images have too few keypoints
_SIDE = 400
_POINTS = 400
_TABLES = 24
_CROWD = 12  # a pattern in more images than this is lettering or a scanner's frame, not a scan
_LEAST_VOTES = 3
LIKELY = 20  # a candidate with this many votes is always compared
_LEAST_INLIERS = 10

# An image's keypoints, and those of its mirror image. Places run from 0 to 1.
POINTS = np.dtype([("count", "i4", 2), ("place", "f2", (2, _POINTS, 2)), ("pattern", "u1", (2, _POINTS, 32))])


def keypoints(grey: np.ndarray) -> np.ndarray:
    small = shrink(grey, _SIDE)
    found = np.zeros((), POINTS)
    orb = cv2.ORB.create(_POINTS, nlevels=6, edgeThreshold=19, fastThreshold=7)
    for mirrored, image in enumerate((small, cv2.flip(small, 1))):
        points, patterns = orb.detectAndCompute(image, None)
        if count := min(len(points), _POINTS):
            places = (np.array([point.pt for point in points[:count]]) + 0.5) / small.shape[::-1]
            if mirrored:
                places[:, 0] = 1 - places[:, 0]
            found["count"][mirrored] = count
            found["place"][mirrored, :count] = places
            found["pattern"][mirrored, :count] = patterns[:count]
    return found


def propose(points: np.ndarray, keep: int) -> Candidates:
    """Keypoints that agree on a random choice of bytes vote for their pair of images."""
    real = (np.arange(_POINTS) < points["count"][..., None]).ravel()
    owners = np.repeat(np.arange(2 * len(points), dtype=np.int32), _POINTS)[real]
    # More images take a longer key, which keeps chance votes in proportion to their number.
    bits = min(62, int(np.log2(len(owners) + 1)) + 10)
    random = np.random.default_rng(0)
    ballots = []
    for _ in range(_TABLES):
        chosen = random.permutation(32)[:16]
        keys = np.concatenate(
            [_keys(points["pattern"][i : i + 512], chosen, bits) for i in range(0, len(points), 512)]
        )[real]
        order = np.argsort(keys, kind="stable")
        keys, voters = keys[order], owners[order]
        runs = np.diff(np.flatnonzero(np.diff(keys, prepend=-1, append=-2)))
        shared = np.repeat((runs > 1) & (runs <= _CROWD), runs)
        keys, voters = keys[shared], voters[shared]
        for gap in (1, 2, 3):
            rows = np.flatnonzero((keys[gap:] == keys[:-gap]) & (voters[gap:] // 2 != voters[:-gap] // 2))
            first, second = voters[rows].astype(np.int64), voters[rows + gap]
            ballots.append((first // 2) << 32 | (second // 2) << 1 | (first ^ second) & 1)
    pairs, votes = np.unique(np.concatenate(ballots), return_counts=True)
    pairs, votes = pairs[votes >= _LEAST_VOTES], votes[votes >= _LEAST_VOTES]
    one, other, mirrored = pairs >> 32, (pairs & 0xFFFFFFFF) >> 1, pairs & 1
    return Candidates(one, other, votes, mirrored).merged(Candidates(other, one, votes, mirrored), keep)


def align(one: np.ndarray, other: np.ndarray, mirrored: int) -> np.ndarray | None:
    """The map from `one` to `other` that most matching keypoints agree on, by RANSAC."""
    if min(one["count"][0], other["count"][mirrored]) < _LEAST_INLIERS:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(
        one["pattern"][0, : one["count"][0]], other["pattern"][mirrored, : other["count"][mirrored]], 2
    )
    clear = [
        (best.queryIdx, best.trainIdx) for best, second in matches if best.distance < 0.8 * second.distance
    ]
    if len(clear) < _LEAST_INLIERS:
        return None
    here, there = np.array(clear).T
    warp, inliers = cv2.estimateAffine2D(
        one["place"][0, here].astype(np.float32),
        other["place"][mirrored, there].astype(np.float32),
        ransacReprojThreshold=0.01,
        maxIters=500,
    )
    return warp if warp is not None and inliers.sum() >= _LEAST_INLIERS else None


def _keys(patterns: np.ndarray, chosen: np.ndarray, bits: int) -> np.ndarray:
    """Four bits from each chosen byte, cut to `bits`."""
    picked = np.ascontiguousarray(patterns[..., chosen[:8]] & 0x0F | patterns[..., chosen[8:]] & 0xF0)
    return picked.view("<i8").ravel() & (1 << bits) - 1
