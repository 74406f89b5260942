"""A training step in PyTorch, in each of the ways that may be its fastest."""

import torch
from torch.nn import functional

from benchmarks.torch_network import Network
from tests.support.torch_layers import optimizer_for


def build(config, device, threads, variant, float32):
    """Return a function that runs training steps.

    The batch is already on the device, and is not gathered or shuffled.
    """
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = not float32
    torch.backends.cuda.matmul.allow_tf32 = not float32
    batch = config.train.batch_size
    rows = batch * (config.output.steps or 1)
    is_channels_last = "channels-last" in variant
    network = Network(config, is_channels_last).to(device)
    x = torch.randn(batch, *config.input.axes, device=device)
    if is_channels_last:
        network = network.to(memory_format=torch.channels_last)
    if is_channels_last and len(config.input.dims) == 3:
        x = x.reshape(-1, *config.input.dims).to(memory_format=torch.channels_last)
    if config.loss.for_classes:
        y = torch.randint(config.output.channels, (rows,), device=device)
    else:
        y = torch.rand(rows, config.output.step_size, device=device)
    loss_of = functional.cross_entropy if config.loss.for_classes else functional.mse_loss
    options = {"capturable": True} if device == "cuda" and config.solver.betas else {}
    trained = [tensor for tensor in network.parameters() if tensor.requires_grad]
    optimizer = optimizer_for(config.solver, trained, fused=True, **options)

    is_mixed = "bfloat16" in variant  # the weights and the solver stay float32

    def loss(x, y):
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed, cache_enabled=False):
            return loss_of(network(x).float(), y)

    if "compiled" in variant:
        torch._dynamo.config.recompile_limit = 64  # each network of a process is one more
        loss = torch.compile(loss, dynamic=False)

    def step():
        optimizer.zero_grad()
        loss(x, y).backward()
        optimizer.step()

    if "graph" in variant:
        stream = torch.cuda.Stream()
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph):
            step()
    one_step = graph.replay if "graph" in variant else step

    def run(steps):
        for _ in range(steps):
            one_step()
        if device == "cuda":
            torch.cuda.synchronize()

    run.keeps_alive = step  # a graph holds only the addresses of its tensors
    return run
