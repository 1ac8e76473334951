"""Peers reconstructed from their libraries. Untrained weights take as long as trained ones."""

import torch

# MONAI 1.6 uses this decorator on import, for a network that we do not run; torch 2.16 lacks it.
vars(torch.jit).setdefault("interface", lambda declared: declared)


def apply_mpunet_precision(network):
    """Convert `network` to channels-last memory and to the engine's precision on this CPU."""
    from mpunet.networks.devices import CPU, choose_precision

    precision, forward = choose_precision(CPU), network.forward
    network.to(precision, memory_format=torch.channels_last_3d)
    network.forward = lambda x: forward(
        x.to(precision, memory_format=torch.channels_last_3d)
    ).float()
    return network
