"""SIFT, slowly and plainly, in float64. A keypoint is a row of x, y, size, angle and response."""

import numpy as np


def blur(image, sigma):
    radius = (round(8 * sigma + 1) | 1) // 2
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    for axis in (0, 1):
        image = np.apply_along_axis(
            lambda line: np.convolve(np.pad(line, radius, "reflect"), taps / taps.sum(), "valid"), axis, image
        )
    return image


def double(image):
    for axis in (0, 1):
        size = image.shape[axis]
        image = np.apply_along_axis(
            lambda line, n=size: np.interp(np.arange(2 * n) / 2, np.arange(n), line), axis, image
        )
    return image


def octaves(image, layers, sigma):
    sigmas = sigma * 2 ** (np.arange(layers + 3) / layers)
    first = blur(double(image.astype(float)), np.sqrt(max(sigma**2 - 1, 0.01)))
    while min(first.shape) > 10:
        planes = [first]
        for step in np.sqrt(np.diff(sigmas**2)):
            planes.append(blur(planes[-1], step))
        yield np.array(planes)
        first = planes[layers][:-1:2, :-1:2]


def fit(differences, site, contrast, edge):
    """The offset to the quadratic's extremum, its contrast, and whether it is a strong corner."""

    def at(offset):
        return differences[tuple(site + offset)] / 255

    axes = np.eye(3, dtype=int)
    gradient = np.array([at(a) - at(-a) for a in axes]) / 2
    hessian = np.array(
        [[(at(a + b) - at(a - b) - at(b - a) + at(-a - b)) / 4 if a @ b == 0 else 0 for b in axes] for a in axes]
    )
    hessian += np.diag([at(a) + at(-a) - 2 * at(0) for a in axes])
    offset = -np.linalg.solve(hessian, gradient)
    response = abs(at(0) + gradient @ offset / 2)
    trace, determinant = np.trace(hessian[1:, 1:]), np.linalg.det(hessian[1:, 1:])
    return offset, response, response >= contrast and trace**2 * edge < (edge + 1) ** 2 * determinant


def sites(differences, contrast, edge, keep_unsettled):
    low, high = np.array([1, 5, 5]), np.array(differences.shape) - [2, 6, 6]
    windows = np.lib.stride_tricks.sliding_window_view(differences, (3, 3, 3))
    inner, threshold = differences[1:-1, 1:-1, 1:-1], np.floor(127.5 * contrast)
    is_top = (inner > threshold) & (inner == windows.max(axis=(3, 4, 5)))
    is_bottom = (inner < -threshold) & (inner == windows.min(axis=(3, 4, 5)))
    found = set()
    for start in np.argwhere(is_top | is_bottom) + 1:
        site, kept = start, None
        for step in range(5):
            if (site < low).any() or (site > high).any() or abs(site - start)[1:].max() > 5:
                break
            offset, _, is_good = fit(differences, site, contrast, edge)
            if abs(offset).max() < (0.6 if step == 0 and keep_unsettled else 0.5):
                kept = tuple(site) if is_good else None
            if abs(offset).max() < 0.5:
                break
            site = site + np.rint(offset).astype(int)
        found.add(kept)
    return sorted(found - {None})


def gradients(plane, x, y, radius):
    """Offsets, lengths and counter-clockwise degrees in a window."""
    rows, columns = np.mgrid[
        max(y - radius, 1) : min(y + radius + 1, plane.shape[0] - 1),
        max(x - radius, 1) : min(x + radius + 1, plane.shape[1] - 1),
    ].reshape(2, -1)
    right, up = plane[rows, columns + 1] - plane[rows, columns - 1], plane[rows - 1, columns] - plane[rows + 1, columns]
    return columns - x, rows - y, np.hypot(right, up), np.degrees(np.arctan2(up, right))


def angles(plane, x, y, scale):
    dx, dy, lengths, degrees = gradients(plane, x, y, round(4.5 * scale))
    weights = lengths * np.exp(-(dx**2 + dy**2) / (2 * (1.5 * scale) ** 2))
    raw = np.bincount(np.rint(degrees / 10).astype(int) % 36, weights, 36)
    centre = sum(weight * np.roll(raw, shift) for shift, weight in zip(range(-2, 3), [1, 4, 6, 4, 1], strict=True))
    before, after = np.roll(centre, 1), np.roll(centre, -1)
    for peak in np.flatnonzero((centre > before) & (centre > after) & (centre >= 0.8 * centre.max())):
        yield -10 * (peak + (before - after)[peak] / (before - 2 * centre + after)[peak] / 2) % 360


def describe(plane, x, y, scale, angle, root):
    dx, dy, lengths, degrees = gradients(plane, round(x), round(y), round(11 * scale))
    turned = (dx + 1j * dy) * np.exp(-1j * np.radians(angle)) / (3 * scale)
    weights = lengths * np.exp(-(abs(turned) ** 2) / 8)
    cells = np.arange(4) - 1.5
    rows, columns = (np.maximum(0, 1 - abs(part[:, None] - cells)) for part in (turned.imag, turned.real))
    bins = np.maximum(0, 1 - abs(((degrees + angle)[:, None] / 45 - np.arange(8) + 4) % 8 - 4))
    values = np.einsum("n,nr,nc,nb->rcb", weights, rows, columns, bins).ravel()
    values = np.minimum(values, 0.2 * np.linalg.norm(values))
    unit = np.sqrt(values / values.sum()) if root else values / np.linalg.norm(values)
    return np.rint(512 * unit).clip(0, 255)


def sift(image, layers=3, contrast_threshold=0.04, edge_threshold=10, sigma=1.6, root=False, keep_unsettled=True):
    keypoints, descriptors, contrast = [], [], contrast_threshold / layers
    for octave, planes in enumerate(octaves(image, layers, sigma)):
        differences, pixel = np.diff(planes, axis=0), 2.0 ** (octave - 1)
        for site in sites(differences, contrast, edge_threshold, keep_unsettled):
            offset, response, _ = fit(differences, np.array(site), contrast, edge_threshold)
            layer, row, column = site
            x, y = column + offset[2], row + offset[1]
            scale = sigma * 2 ** ((layer + np.clip(offset[0], -0.499, 0.499)) / layers)
            for angle in angles(planes[layer], column, row, scale):
                keypoints.append([x * pixel, y * pixel, 2 * scale * pixel, angle, response])
                descriptors.append(describe(planes[layer], x, y, scale, angle, root))
    return np.array(keypoints), np.array(descriptors)
