"""A training step in JAX: channels last, jitted with donated buffers, alone or in a scan."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

SCAN_STEPS = 32
LARGE_BATCH = 20_000  # input values; on a CPU, a call then costs nothing beside a step


def _spatial(layer, x):
    """Return x as [rows, *sizes, channels]. In a sequence of vectors, the one size is time."""
    if layer.input.is_vector_sequence:
        return x.reshape(-1, *layer.input.axes)
    return x


def _as_rows(layer, y):
    """Undo `_spatial`, so that each step of a sequence is a row again."""
    if layer.input.is_vector_sequence:
        return y.reshape(-1, y.shape[-1])
    return y


def _convolution(layer, p, x):
    axes = layer.spec.window(layer.input).axes
    x = _spatial(layer, x)
    names = "DHW"[-len(axes) :]
    y = lax.conv_general_dilated(
        x,
        p["weight"],
        [axis.stride for axis in axes],
        [(axis.padding, axis.padding_after) for axis in axes],
        rhs_dilation=[axis.dilation for axis in axes],
        dimension_numbers=(f"N{names}C", f"{names}IO", f"N{names}C"),
    ) + p.get("bias", 0)
    return _as_rows(layer, y)


def _pooling(layer, x):
    """Pool windows that tile the input by a reshape, which XLA differentiates far faster."""
    axes = layer.spec.window(layer.input).axes
    x = _spatial(layer, x)
    if any(axis.stride != axis.filter or axis.padding for axis in axes):
        assert layer.spec.mode == "max"
        sizes = 1, *(axis.filter for axis in axes), 1
        strides = 1, *(axis.stride for axis in axes), 1
        padding = (0, 0), *((axis.padding, axis.padding_after) for axis in axes), (0, 0)
        return _as_rows(layer, lax.reduce_window(x, -np.inf, lax.max, sizes, strides, padding))
    x = x[(slice(None), *(slice(axis.output * axis.filter) for axis in axes))]
    x = x.reshape(len(x), *(n for axis in axes for n in (axis.output, axis.filter)), -1)
    y = (jnp.max if layer.spec.mode == "max" else jnp.mean)(x, tuple(range(2, x.ndim - 1, 2)))
    return _as_rows(layer, y)


def _cell(kind, weight, bias):
    def step(state, from_input):
        h, c = state
        from_hidden = h @ weight + bias
        if kind == "lstm":
            i, f, g, o = jnp.split(from_input + from_hidden, 4, 1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
        else:
            xr, xz, xn = jnp.split(from_input, 3, 1)
            hr, hz, hn = jnp.split(from_hidden, 3, 1)
            candidate = jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn)
            h = candidate + jax.nn.sigmoid(xz + hz) * (h - candidate)
        return (h, c), h

    return step


def _rnn(layer, p, x, unroll):
    spec = layer.spec
    x = x.reshape(-1, *layer.input.axes).swapaxes(0, 1)
    zero = jnp.zeros((x.shape[1], spec.hidden_size), x.dtype)
    for depth in range(spec.num_layers):
        results = []
        for suffix in spec.suffixes:
            w_ih, w_hh, b_ih, b_hh = (
                p[f"{name}_l{depth}{suffix}"]
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            cell = _cell(spec.rnn_type, w_hh, b_hh)
            from_input = x @ w_ih + b_ih
            results.append(
                lax.scan(cell, (zero, zero), from_input, reverse=bool(suffix), unroll=unroll)
            )
        x = jnp.concatenate([outputs for _, outputs in results], 2)
    if spec.output == "sequence":
        return x.swapaxes(0, 1).reshape(-1, x.shape[2])
    return jnp.concatenate([state[0] for state, _ in results], 1)


def _forward(layers, weights, x, key, unroll):
    for number, (layer, p) in enumerate(zip(layers, weights, strict=True)):
        spec = layer.spec
        match spec.type:
            case "sequential":
                y = _forward(layer.children, p, x, jax.random.fold_in(key, number), unroll)
                x = x + y if spec.residual else y
            case "convolution":
                x = _convolution(layer, p, x)
            case "pooling":
                x = _pooling(layer, x)
            case "linear":
                x = x.reshape(len(x), -1) @ p["weight"] + p.get("bias", 0)
            case "rnn":
                x = _rnn(layer, p, x, unroll)
            case "batch_norm":  # keeping no running statistics only helps the peer
                x = jax.nn.standardize(x, tuple(range(x.ndim - 1))) * p["weight"] + p["bias"]
            case "dropout":
                shape = (len(x), *[1] * (x.ndim - 2), x.shape[-1]) if spec.spatial else x.shape
                keep = 1 - spec.probability
                is_kept = jax.random.bernoulli(jax.random.fold_in(key, number), keep, shape)
                x = jnp.where(is_kept, x / keep, 0)
            case "reshape" | "flatten":
                x = x.reshape(-1, *layer.output.dims[1:], layer.output.channels)
            case "softmax" | "log_softmax":
                pass  # folded into the loss
            case _:
                x = getattr(jax.nn, spec.type)(x)
    return x


def _initial(layer, random):
    """Return a layer's first weights, with inputs first and outputs last, as JAX likes them."""
    if layer.children:
        return [_initial(child, random) for child in layer.children]
    shapes = layer.parameter_shapes
    if layer.spec.type == "batch_norm":
        return {"weight": jnp.ones(shapes["weight"]), "bias": jnp.zeros(shapes["bias"])}
    return {
        name: jnp.asarray(
            random.uniform(-1, 1, (*shape[2:], *shape[1::-1]))
            / math.sqrt(math.prod(shape[1:]) + 8),
            jnp.float32,
        )
        for name, shape in shapes.items()
    }


def _update(solver, weights, first, second, gradients, count):
    rate = solver.learning_rate
    if solver.betas:
        b1, b2 = solver.betas
        first = jax.tree.map(lambda m, g: b1 * m + (1 - b1) * g, first, gradients)
        second = jax.tree.map(lambda v, g: b2 * v + (1 - b2) * g * g, second, gradients)
        gradients = jax.tree.map(
            lambda m, v: m / (1 - b1**count) / (jnp.sqrt(v / (1 - b2**count)) + solver.epsilon),
            first,
            second,
        )
    elif solver.momentum:
        first = jax.tree.map(lambda m, g: solver.momentum * m + g, first, gradients)
        gradients = first
    return jax.tree.map(lambda w, g: w - rate * g, weights, gradients), first, second


def build(config, device, threads, variant, float32, members=1):
    """Return a function that runs training steps, of several `members` by `vmap`.

    The batch is already on the device, and is not gathered or shuffled.
    """
    if float32:
        jax.config.update("jax_default_matmul_precision", "float32")
    random = np.random.default_rng(0)
    shape = config.input
    solver = config.solver
    batch = config.train.batch_size
    rows = batch * (config.output.steps or 1)
    size = (batch * (shape.steps or 1), *shape.dims[1:], shape.channels)
    x = jnp.asarray(random.standard_normal(size, np.float32))
    if config.loss.for_classes:
        y = jax.nn.one_hot(
            random.integers(config.output.channels, size=rows), config.output.channels
        )
    else:
        y = jnp.asarray(random.random((rows, config.output.step_size), np.float32))
    scan_steps = 2 if device == "cpu" and x.size > LARGE_BATCH else SCAN_STEPS
    unroll = 16 if "unrolled" in variant else 1

    def loss(weights, x, y, key):
        if "bfloat16" in variant:
            weights, x = jax.tree.map(lambda values: values.astype(jnp.bfloat16), (weights, x))
        out = _forward(config.layers, weights, x, key, unroll).astype(jnp.float32)
        if config.loss.for_classes:
            return -(jax.nn.log_softmax(out) * y).sum(1).mean()
        return ((out - y) ** 2).mean()

    def step(state, x, y):
        weights, first, second, count = state
        key = jax.random.fold_in(jax.random.key(0, impl="rbg"), count)
        gradients = jax.grad(loss)(weights, x, y, key)
        return *_update(solver, weights, first, second, gradients, count + 1), count + 1

    def scan(state, x, y):
        return lax.scan(lambda s, _: (step(s, x, y), None), state, length=scan_steps)[0]

    weights = [_initial(layer, random) for layer in config.layers]
    first = jax.tree.map(jnp.zeros_like, weights) if solver.betas or solver.momentum else None
    second = jax.tree.map(jnp.zeros_like, weights) if solver.betas else None
    state = weights, first, second, jnp.int32(0)
    if members > 1:  # each has its own weights and batch
        step = jax.vmap(step)
        state, x, y = jax.tree.map(lambda values: jnp.stack([values] * members), (state, x, y))
    call = jax.jit(scan if "scan" in variant else step, donate_argnums=0)

    def run(calls):
        nonlocal state
        for _ in range(calls):
            state = call(state, x, y)
        jax.block_until_ready(state)

    run.steps_per_call = scan_steps if "scan" in variant else 1
    return run
