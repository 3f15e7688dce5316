import lanner
import numpy as np
import pytest
import reference_surf
from test_sift import rows_of


def rows_and_signs(features):
    return np.column_stack([rows_of(features)[0], features.laplacians])


def compare(rows, descriptors, stored):
    """The share of OpenCV's keypoints found within 0.5 px, and of its descriptors whose nearest is that keypoint's."""
    gaps = np.linalg.norm(stored["xy"][:, None] - rows[None, :, :2].astype(np.float32), axis=2)
    ours = (gaps + abs(stored["size"][:, None] - rows[:, 2])).argmin(1)
    is_found = gaps[np.arange(len(ours)), ours] <= 0.5
    np.testing.assert_array_equal(rows[ours[is_found], 5], stored["laplacian"][is_found])
    turns = abs((rows[ours, 3] - stored["angle"] + 180) % 360 - 180)
    products = stored["descriptors"] @ descriptors.T
    figures = is_found.mean(), (turns < 1).mean(), (products.argmax(1) == ours[:500]).mean(), np.median(products.max(1))
    print("found, same angle, matched, median product:", np.round(figures, 4).tolist())
    return min(figures)


def test_the_reference_is_opencvs_surf(data):
    image = lanner.imread(data / "oxford" / "graf" / "img1.png")
    with np.load(data / "surf" / "graf_img1.npz") as archive:
        stored = {name: archive[name][:500] for name in archive}
    assert compare(*reference_surf.surf(image, 0.999 * stored["response"][-1]), stored) > 0.97


@pytest.mark.parametrize("options", [{}, {"extended": True, "upright": True}], ids=str)
def test_devices_equal_the_reference(samples, device, options):
    image = lanner.imread(samples / "photos" / "coins.png")[:250, :301]
    rows, descriptors = reference_surf.surf(image, 300, **options)
    found = lanner.surf(image, 300, device=device, **options)
    assert len(found) == len(rows) > 300
    np.testing.assert_allclose(np.delete(rows_and_signs(found), 3, 1), np.delete(rows, 3, 1), rtol=1e-4)
    # A wavelet on the edge of a window can fall either way.
    is_alike = abs((found.angles - rows[:, 3] + 180) % 360 - 180) < 0.01
    assert is_alike.mean() > 0.98
    assert np.quantile(abs(found.descriptors - descriptors)[is_alike].max(1), 0.95) < 2e-3
    np.testing.assert_array_equal(found[::-2].laplacians, found.laplacians[::-2])


@pytest.mark.parametrize("sequence", ["graf", "boat"])
def test_features_stand_in_for_opencvs(data, device, sequence):
    found = lanner.surf(lanner.imread(data / "oxford" / sequence / "img1.png"), 400, device=device)
    with np.load(data / "surf" / f"{sequence}_img1.npz") as stored:
        assert compare(rows_and_signs(found), found.descriptors, stored) > 0.97
