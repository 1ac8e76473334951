"""Times the glioma network on the best device, on the head phantom. On a GPU, also tests CUDA."""

import statistics
import sys
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.baseline_network import BaselineMPUNet
from benchmarks.common import print_durations, time_call
from mpunet import Segmenter
from mpunet.imaging.phantom import generate_head_phantom
from mpunet.utils.process import tune_allocator
from support.studies import create_study

TYPICAL_INPUT_SHAPE = (1, 4, 144, 176, 144)
MATRIX_SIZE = 4096
REPEAT_COUNT = 5


def time_repeatedly(function, device):
    def call_and_synchronize():
        function()
        if device.type == "cuda":
            torch.cuda.synchronize()

    call_and_synchronize()
    return [time_call(call_and_synchronize) for _ in range(REPEAT_COUNT)]


def count_useful_flops(config):
    """Count one forward pass, without the zeros of block-diagonal convolutions."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        BaselineMPUNet(config.architecture, 4, 3)(torch.empty(TYPICAL_INPUT_SHAPE))
    return counter.get_total_flops()


@torch.no_grad()
def main():
    segmenter, study = Segmenter("brain"), create_study(generate_head_phantom()[0])
    predictor = segmenter.predictor
    device, precision = predictor.device, predictor.precision
    print(predictor.device_name)
    print_durations(
        "Warm, arrays to labels", time_repeatedly(lambda: segmenter.segment_scans(study), device)
    )
    if device.type == "cuda":
        print(f"Peak GPU memory: {torch.cuda.max_memory_reserved() / 1e9:.2f} GB")
    volume = torch.randn(TYPICAL_INPUT_SHAPE, device=device, dtype=precision)
    seconds = statistics.median(time_repeatedly(lambda: predictor.networks[0](volume), device))
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device=device, dtype=precision)
    peak_flops = 2 * MATRIX_SIZE**3 / min(time_repeatedly(lambda: matrix @ matrix, device))
    flops = count_useful_flops(predictor.config) / seconds
    print(
        f"One pass of the network: {1000 * seconds:.0f} ms, {flops / 1e9:.0f} GFLOP/s, "
        f"{flops / peak_flops:.0%} of a large matrix product's {peak_flops / 1e9:.0f}"
    )


if __name__ == "__main__":
    tune_allocator()
    main()
    if torch.cuda.is_available():
        import pytest

        sys.exit(pytest.main([str(Path(__file__).parents[1]), "-k", "cuda"]))
