"""SURF with 4 octaves of 3 layers, by definition, in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as windows

# The paper's 9x9 filters, as boxes of left, top, right, bottom and weight.
XX = [(0, 2, 3, 7, 1), (3, 2, 6, 7, -2), (6, 2, 9, 7, 1)]
YY = [(top, left, bottom, right, weight) for left, top, right, bottom, weight in XX]
XY = [(1, 1, 4, 4, 1), (5, 1, 8, 4, -1), (1, 5, 4, 8, -1), (5, 5, 8, 8, 1)]


def box(sums, left, top, right, bottom):
    return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]


def hessian(sums, side, step):
    """The determinant and trace at each sample whose filter fits, and otherwise 0."""
    rows, columns = (np.subtract(sums.shape, 1) // step - side + 1).clip(0)
    y, x = np.ogrid[: rows * step : step, : columns * step : step]

    def response(boxes):
        total = 0
        for *edges, weight in boxes:
            left, top, right, bottom = np.rint(np.multiply(edges, side * step / 9)).astype(int)
            total += weight * box(sums, x + left, y + top, x + right, y + bottom) / (right - left) / (bottom - top)
        return total

    xx, yy, xy = map(response, (XX, YY, XY))
    planes = np.zeros((2, *np.subtract(sums.shape, 1) // step))
    planes[:, side // 2 :, side // 2 :][:, :rows, :columns] = xx * yy - 0.81 * xy**2, xx + yy
    return planes


def detect(sums, threshold):
    for step in 2 ** np.arange(4):
        determinants, traces = np.stack([hessian(sums, 9 + 6 * layer, step) for layer in range(5)], 1)
        cubes = windows(determinants, (3, 3, 3))
        for layer, y, x in np.argwhere(
            (cubes[..., 1, 1, 1] > threshold) & (cubes[..., 1, 1, 1] == cubes.max((3, 4, 5)))
        ):
            cube, border = cubes[layer, y, x], 10 + 3 * layer
            if min(y, x, cubes.shape[1] - 1 - y, cubes.shape[2] - 1 - x) < border or (cube == cube.max()).sum() > 1:
                continue
            curvatures = np.array([np.gradient(slope) for slope in np.gradient(cube)])[..., 1, 1, 1]
            np.fill_diagonal(curvatures, [np.diff(line, 2)[0] for line in (cube[:, 1, 1], cube[1, :, 1], cube[1, 1])])
            ds, dy, dx = offsets = -np.linalg.solve(curvatures, np.array(np.gradient(cube))[:, 1, 1, 1])
            if abs(offsets).max() <= 1:
                place = (x + 1.5 + dx) * step - 0.5, (y + 1.5 + dy) * step - 0.5
                sign = np.sign(traces[layer + 1, y + 1, x + 1])
                yield *place, round((15 + 6 * (layer + ds)) * step), cube[1, 1, 1], sign


def orient(sums, x, y, scale):
    v, u = (np.argwhere(np.hypot(*np.mgrid[-6:7, -6:7]) <= 6) - 6).T
    half = round(2 * scale)
    left, top = np.rint([x + u * scale + 0.5, y + v * scale + 0.5]).astype(int) - half
    fits = (left >= 0) & (top >= 0) & (left + 2 * half < sums.shape[1]) & (top + 2 * half < sums.shape[0])
    left, top, weights = left[fits], top[fits], np.exp(-(u**2 + v**2) / 12.5)[fits]
    right, bottom = left + 2 * half, top + 2 * half
    across = box(sums, left + half, top, right, bottom) - box(sums, left, top, left + half, bottom)
    down = box(sums, left, top + half, right, bottom) - box(sums, left, top, right, top + half)
    wavelets = (across + 1j * down) * weights
    gaps = abs((np.rint(np.angle(wavelets, deg=True)) - np.arange(0, 360, 5)[:, None] + 180) % 360 - 180)
    totals = (gaps < 30) @ wavelets
    return np.angle(totals[abs(totals).argmax()], deg=True) % 360


def describe(image, x, y, size, angle, extended):
    step = (size * 14 // 5) / 21
    v, u = np.mgrid[-10:11, -10:11] * step
    centres = (x + 1j * y + (u + 1j * v) * np.exp(1j * np.radians(angle))).ravel()

    def shares(centre, length):
        """Of each pixel in each cell's box, along one axis."""
        side = 1.2 * step
        start = (centre + 0.5 - side / 2).clip(0, length - side)[:, None]
        return np.diff(np.arange(length + 1).clip(start, start + side)) / side

    patch = ((shares(centres.imag, len(image)) @ image) * shares(centres.real, image.shape[1])).sum(1).reshape(21, 21)
    weights = np.exp(-(np.hypot(*np.mgrid[-9.5:10, -9.5:10]) ** 2) / (2 * 3.3**2))
    dx, dy = np.diff(patch[1:] + patch[:-1]) * weights, np.diff(patch[:, 1:] + patch[:, :-1], axis=0) * weights
    parts = [dx, dy, abs(dx), abs(dy)]
    if extended:
        parts = [
            value * side
            for own, other in [(dx, dy), (dy, dx)]
            for side in (other >= 0, other < 0)
            for value in (own, abs(own))
        ]
    values = np.stack(parts, 2).reshape(4, 5, 4, 5, -1).sum((1, 3)).ravel()
    return values / np.linalg.norm(values)


def surf(image, threshold, extended=False, upright=False):
    """Rows of x, y, size, angle, response and the sign of the Laplacian, and the descriptors."""
    sums = np.pad(image.astype(int).cumsum(0).cumsum(1), (1, 0))
    rows = [
        (x, y, size, 270 if upright else orient(sums, x, y, 1.2 * size / 9), *rest)
        for x, y, size, *rest in detect(sums, threshold)
    ]
    return np.array(rows), np.array([describe(image, *row[:4], extended) for row in rows])
