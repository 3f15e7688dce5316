"""Other libraries' exact searches. Those that are not installed are left out."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from peers import Peer, Peers, installed

Rows = NDArray[Any]
Call = Callable[[], object]


def torch_scores(query: Rows, train: Rows, metric: str) -> tuple[list[Any], Callable[[Any], Any]]:
    """Chunks of queries on the card, and what gives a chunk's scores: greater is nearer, in whole groups of 64.

    Bytes, and bits as +-1, are exact in f16 with sums in f32.
    """
    import torch

    if metric == "hamming":
        query, train = (2 * np.unpackbits(rows, axis=1).astype(np.int8) - 1 for rows in (query, train))
    dtype = torch.float32 if query.dtype.kind == "f" or metric == "l1" else torch.float16
    queries, rows = (torch.from_numpy(array).cuda().to(dtype) for array in (query, train))
    rows = torch.nn.functional.pad(rows, (0, 0, 0, -len(rows) % 64))
    norms = rows.double().square().sum(1) * (metric == "l2")
    norms[len(train) :] = 2**24 - 1
    if metric != "l1":
        # Further columns put the norms into the product: as they are in f32, and as three digits in f16.
        digits = [norms] if dtype == torch.float32 else [norms // 256**place % 256 for place in range(3)]
        weights = queries.new_tensor([-0.5 * 256**place for place in range(len(digits))]).expand(len(queries), -1)
        sides = torch.hstack([queries, weights]), torch.hstack([rows, torch.stack(digits, 1).to(dtype)])
        queries, rows = (torch.nn.functional.pad(side, (0, -side.shape[1] % 8)) for side in sides)

    def scores(chunk: Any) -> Any:
        if metric == "l1":
            return -norms.float() - torch.cdist(chunk, rows, 1)
        return chunk @ rows.T if dtype == torch.float32 else torch.mm(chunk, rows.T, out_dtype=torch.float32)

    return list(queries.split(max(1, 2**29 // len(rows)))), scores


def knn_peers(query: Rows, train: Rows, k: int, metric: str, mask: Rows | None) -> Peers:
    def with_faiss() -> Call:
        import faiss

        if metric == "hamming":
            return lambda: faiss.knn_hamming(query, train, k)
        code = {"l2": faiss.METRIC_L2, "l1": faiss.METRIC_L1, "dot": faiss.METRIC_INNER_PRODUCT}[metric]
        floats = query.astype(np.float32), train.astype(np.float32)
        return lambda: faiss.knn(*floats, k, code)

    def with_opencv() -> Call:
        norm = cv2.NORM_L1 if metric == "l1" else cv2.NORM_L2
        rows = (query, train) if metric == "l1" else (query.astype(np.float32), train.astype(np.float32))
        return lambda: cv2.batchDistance(*rows, -1, normType=norm, K=k, mask=mask)

    def with_torch() -> Call:
        """The maximum of each 64 columns, then the best k of the best k groups, where that saves work."""
        import torch

        chunks, scores_of = torch_scores(query, train, metric)
        if mask is not None:
            hidden = torch.from_numpy(np.pad(mask, ((0, 0), (0, -len(train) % 64))) == 0).cuda().split(len(chunks[0]))

        def search() -> None:
            for index, chunk in enumerate(chunks):
                scores = scores_of(chunk)
                if mask is not None:
                    scores.masked_fill_(hidden[index], -torch.inf)
                if 4 * 64 * k < len(train):
                    scores = scores.view(len(chunk), -1, 64)
                    groups = scores.amax(2).topk(k).indices
                    scores = scores.gather(1, groups[..., None].expand(-1, -1, 64)).flatten(1)
                scores.topk(k)
            torch.cuda.synchronize()

        return search

    peers = {"torch": Peer("PyTorch", with_torch, is_on_gpu=True)}
    if mask is None:
        peers["faiss"] = Peer("faiss", with_faiss)
    if mask is not None or metric == "l1":
        peers["cv2"] = Peer(f"OpenCV {cv2.__version__}", with_opencv)
    return installed(peers)


def radius_peers(query: Rows, train: Rows, radius: float) -> Peers:
    """Neither sorts its neighbours, as Lanner does."""

    def with_faiss() -> Call:
        import faiss

        index, floats = faiss.IndexFlatL2(train.shape[1]), query.astype(np.float32)
        index.add(train.astype(np.float32))
        return lambda: index.range_search(floats, radius**2)

    def with_torch() -> Call:
        chunks, scores_of = torch_scores(query, train, "l2")

        def search() -> None:
            for chunk in chunks:
                scores = scores_of(chunk)
                inside = (
                    scores >= 0.5 * (chunk[:, : query.shape[1]].float().square().sum(1, keepdim=True) - radius**2)
                ).nonzero()
                inside.cpu(), scores[inside[:, 0], inside[:, 1]].cpu()

        return search

    return installed({"faiss": Peer("faiss", with_faiss), "torch": Peer("PyTorch", with_torch, is_on_gpu=True)})


def cross_check_peers(a: Rows, b: Rows) -> Peers:
    """Two searches, without the tests."""

    def both_ways(forward: Peer, backward: Peer) -> Peer:
        def prepare() -> Call:
            calls = forward.prepare(), backward.prepare()
            return lambda: [call() for call in calls]

        return Peer(forward.name, prepare, forward.is_on_gpu)

    return list(map(both_ways, knn_peers(a, b, 2, "l2", None), knn_peers(b, a, 1, "l2", None)))
