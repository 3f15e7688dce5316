"""Tensors of other libraries on a CUDA card. Each test is skipped without its library."""

import gc
import os

import lanner
import numpy as np
import pytest
from conftest import unavailable
from test_results import OF_ROWS, OPERATIONS, _arrays_of

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(scope="module")
def card():
    """The device that tensors choose."""
    try:
        return lanner.integral(lanner.Device("cuda").upload([[1.0]]), device="cuda").device
    except lanner.DeviceError as error:
        unavailable(str(error), "cuda" in os.environ.get("LANNER_REQUIRE", ""))


@pytest.fixture(params=["torch", "cupy", "jax.numpy"])
def library(card, request):
    """From NumPy to a tensor, from DLPack to one, and back to NumPy."""
    module = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda array: module.tensor(array).cuda(), module.from_dlpack, lambda tensor: tensor.cpu().numpy()
    return module.asarray, module.from_dlpack, getattr(module, "asnumpy", np.asarray)


@pytest.mark.parametrize("name", [*OPERATIONS, *OF_ROWS])
def test_tensors_give_what_arrays_give(card, library, photo, name):
    operation = {**OPERATIONS, **OF_ROWS}[name]
    for image in [photo.copy(), photo / np.float32(255), *[np.dstack([photo[:149]] * 3)] * (name in OPERATIONS)]:
        result, expected = _arrays_of(operation(library[0](image), None)), _arrays_of(operation(image, card))
        for key, array in expected.items():
            np.testing.assert_allclose(np.asarray(result[key]), array, 1e-5, 1e-3)


def test_nothing_is_copied_in_or_out(card, library):
    put, take, get = library
    pixels = np.random.default_rng(0).integers(0, 256, (1000, 1000), np.uint8)
    tensor, template, before = put(pixels), lanner.Template(pixels[50:70, 30:60]), card.stats()
    scores = take(template.scores(tensor))
    descriptors = take(lanner.sift(tensor, 2000).to_device()["descriptors"])
    after = card.stats()
    assert after.uploaded_bytes - before.uploaded_bytes < 100_000
    assert after.downloaded_bytes - before.downloaded_bytes < 100_000
    gc.collect()
    # Later calls must not get the memory that the tensors hold.
    template.scores(put(pixels[::-1].copy()))
    assert divmod(get(scores).argmax(), 971) == (50, 30)
    np.testing.assert_array_equal(get(descriptors), lanner.sift(pixels, 2000, device=card).descriptors)
    assert get(take(lanner.knn(descriptors, descriptors, 1)[0])).ravel().tolist() == list(range(2000))


def test_other_layouts_types_and_devices(card, library, photo):
    tensor, floats = library[0](photo.copy()), np.float16(photo / 256)
    for view, array in [
        (tensor.T, photo.T),
        (tensor[1:], photo[1:]),
        (tensor[::2, 3:90], photo[::2, 3:90]),
        (tensor[:0], photo[:0]),
        (library[0](floats), floats),
    ]:
        for device in (None, "cpu", lanner.Device("cuda", "8MB")):
            np.testing.assert_allclose(
                np.asarray(lanner.integral(view, device=device)), lanner.integral(array, device="cpu")
            )
    masked = lanner.orb(tensor, mask=tensor > 100)
    np.testing.assert_array_equal(masked.points, lanner.orb(photo, mask=photo > 100, device="cpu").points)
    assert lanner.find_homography(library[0](masked.points.copy()), masked.points * 2).inliers.all()


def test_a_call_waits_for_the_callers_stream(card):
    torch = pytest.importorskip("torch")
    tensor, stream = torch.zeros((512, 512), dtype=torch.uint8, device="cuda"), torch.cuda.Stream()
    kept = card.upload(tensor)
    for value in (1, 2, 3):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(300_000_000)
            tensor.fill_(value)
            assert not stream.query()
            assert torch.from_dlpack(lanner.integral(tensor))[-1, -1].item() == value * 512 * 512
    assert not kept.numpy().any()


def test_memory_is_not_reused_under_a_readers_queued_work(card):
    torch = pytest.importorskip("torch")
    ones, zeros = (card.upload(np.full((512, 512), value, np.uint8)) for value in (1, 0))
    with torch.cuda.stream(torch.cuda.Stream()):
        sums = torch.from_dlpack(lanner.integral(ones))
        torch.cuda._sleep(300_000_000)
        total = sums[-1, -1].clone()
        del sums
        lanner.integral(zeros)
        assert total.item() == 512 * 512


def test_an_allocation_that_ends_within_a_word_can_be_read(card, photo):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(lambda size: cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)):
        tensor = cupy.asarray(photo[:31, :31])
    np.testing.assert_array_equal(lanner.integral(tensor, device="cpu"), lanner.integral(photo[:31, :31], device="cpu"))
