"""ORB with its default options, by definition, on whole levels in float64."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as windows

PATTERN = np.loadtxt(Path(__file__).parents[2] / "lanner" / "src" / "orb" / "pattern.txt").reshape(-1, 2)
RING = np.array([[3, 4, 5, 6, 6, 6, 5, 4, 3, 2, 1, 0, 0, 0, 1, 2], [0, 0, 1, 2, 3, 4, 5, 6, 6, 6, 5, 4, 3, 2, 1, 0]])
EDGE = 31


def resized(image, shape):
    for length in shape:
        centres = (np.arange(length) + 0.5) * (1 / (length / len(image))) - 0.5
        first, weights = centres.astype(int), np.rint(centres % 1 * 256).astype(int)[:, None]
        image = (image[first] * (256 - weights) + image[np.minimum(first + 1, len(image) - 1)] * weights).T
    return (image + 2**15) >> 16


def fast_scores(level):
    """The greatest threshold at which each pixel is a corner."""
    ring = windows(level, (7, 7))[:, :, RING[1], RING[0]] - level[3:-3, 3:-3, None]
    arcs = windows(np.concatenate([ring, ring[..., :8]], 2), 9, 2)
    return np.pad(np.maximum(arcs.min(3), -arcs.max(3)).max(2) - 1, 3)


def harris(level, x, y):
    patch = level[y - 4 : y + 5, x - 4 : x + 5] / (4 * 7 * 255)
    across, down = ((windows(side[:, 2:] - side[:, :-2], 3, 0) @ [1, 2, 1]) for side in (patch, patch.T))
    xx, yy, xy = (across**2).sum(), (down**2).sum(), (across * down.T).sum()
    return xx * yy - xy**2 - 0.04 * (xx + yy) ** 2


def describe(level, x, y):
    v, u = np.mgrid[-15:16, -15:16]
    in_disc = np.maximum(abs(u), abs(v)) <= np.rint(np.sqrt(15**2 - np.minimum(abs(u), abs(v)) ** 2))
    disc = level[y - 15 : y + 16, x - 15 : x + 16] * in_disc
    angle = np.arctan2((v * disc).sum(), (u * disc).sum())
    turned = (PATTERN @ [1, 1j]) * np.exp(1j * angle)
    columns, rows = np.rint([turned.real, turned.imag]).astype(int)
    blur = np.exp(-(np.arange(-3, 4) ** 2) / 8)
    values = np.rint(windows(level, (7, 7))[y + rows - 3, x + columns - 3] @ blur @ blur / blur.sum() ** 2)
    return np.degrees(angle) % 360, np.packbits(values[::2] < values[1::2], bitorder="little")


def orb(image, count):
    """Rows of x, y, size, angle and response, and the descriptors."""
    shares = np.rint(count * (1 - 1 / 1.2) / (1 - 1.2**-8) * 1.2 ** -np.arange(8)).astype(int)
    shares[-1] = count - shares[:-1].sum()
    level, rows, descriptors = image.astype(int), [], []
    for index, share in enumerate(shares):
        scale = np.float32(float(np.float32(1.2)) ** index)
        level = resized(level, np.rint(np.float32(image.shape) * (1 / scale)).astype(int))
        scores = fast_scores(level)
        rivals = np.delete(windows(np.pad(scores, 1), (3, 3)).reshape(*scores.shape, 9), 4, 2).max(2)
        corners = np.argwhere(((scores >= 20) & (scores > rivals))[EDGE:-EDGE, EDGE:-EDGE]) + EDGE
        own = scores[tuple(corners.T)]
        corners = corners[own >= np.sort(own)[-2 * share :].min(initial=255)]
        responses = np.array([harris(level, x, y) for y, x in corners])
        for kept in np.sort(np.argsort(-responses, kind="stable")[:share]):
            y, x = corners[kept]
            angle, descriptor = describe(level, x, y)
            rows.append([x * scale, y * scale, 31 * scale, angle, responses[kept]])
            descriptors.append(descriptor)
    return np.array(rows), np.array(descriptors)
