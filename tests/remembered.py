"""Has the geometry's networks read each input once in a run of the tests.

Tests, and the hosts that they start, fit the same few photos again and again. Only the networks'
raw outputs are kept, by their weights and their exact input. All the code around them runs anew.
"""

import hashlib
import os
from functools import cache
from importlib import import_module
from pathlib import Path

import torch

FOLDER = "DIFFBODY_TEST_OUTPUTS"  # the variable that names this run's folder


def _digest(*parts):
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, torch.Tensor):
            digest.update(part.detach().cpu().float().contiguous().numpy())
            part = part.shape
        digest.update(repr(part).encode())
    return digest.hexdigest()


def _recalled(compute, *key, keep=True):
    # Another number of threads adds up in another order.
    path = Path(os.environ[FOLDER], _digest(torch.get_num_threads(), *key))
    if path.is_file():
        return torch.load(path, weights_only=True)
    outputs = compute()
    if keep:
        torch.save(outputs, path.with_suffix(f".{os.getpid()}"))
        path.with_suffix(f".{os.getpid()}").replace(path)
    return outputs


@cache
def remember_networks(package):
    """For `diffbody_ops` under this name."""
    graph, transformer = (
        import_module(f"{package}.perception.{name}") for name in ("graph", "transformer")
    )
    call, run = graph.Graph.__call__, transformer.Blocks.run
    of_graph = cache(lambda network: _digest(network.outputs, *network.constants.values()))
    of_blocks = cache(lambda blocks: _digest(*(one for one in blocks.values if one.ndim == 1)))

    def remembered_call(network, batch):
        if batch.requires_grad or not batch.is_cpu:
            return call(network, batch)
        return _recalled(lambda: call(network, batch), of_graph(network), batch)

    def remembered_run(blocks, layers, tokens, models):
        # A host with a device takes what the CPU has found, and so refines the very same render.
        # What it finds itself differs by rounding, and is not kept.
        key = of_blocks(blocks), transformer.PRECISION, tokens
        return _recalled(lambda: run(blocks, layers, tokens, models), *key, keep=not models.load)

    graph.Graph.__call__, transformer.Blocks.run = remembered_call, remembered_run
