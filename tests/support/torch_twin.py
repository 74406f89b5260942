"""A trial's network in float64 PyTorch modules, run a sample at a time on its real steps."""

import torch
from torch import nn
from torch.nn import functional

from tests.support.reference import merged
from tests.support.torch_layers import final_states, module_for, optimizer_for, recurrent
from trainnet.netcfg.layers.base import leaves


class Twin:
    def __init__(self, trial):
        self.trial, self.config, self.modules, self.tensors = trial, trial.config, {}, {}
        for layer in leaves(self.config.layers):
            if layer.spec.type == "rnn":
                self._add_stack(layer)
            else:
                self._add(layer, layer.name, module_for(layer))
        assert set(self.tensors) == set(trial.start)
        with torch.no_grad():
            for name, tensor in self.tensors.items():
                assert tensor.shape == trial.start[name].shape, name
                tensor.copy_(torch.from_numpy(trial.start[name]))
        self.trained = [tensor for tensor in self.tensors.values() if tensor.requires_grad]

    def _add(self, layer, key, module, depth=0, unnamed=()):
        is_frozen = getattr(layer.spec, "frozen", False)
        self.modules[key] = module.double().train(not is_frozen).requires_grad_(not is_frozen)
        for name, tensor in module.state_dict(keep_vars=True).items():
            if name.startswith(unnamed):  # skip_input: identities, which do not learn
                tensor.requires_grad_(False).copy_(
                    torch.eye(tensor.shape[1]).repeat(len(tensor) // tensor.shape[1], 1)
                )
            elif name != "num_batches_tracked":
                self.tensors[f"{layer.name}.{name.replace('_l0', f'_l{depth}')}"] = tensor

    def _add_stack(self, layer):
        """A module for each depth, so that trainnet's dropout masks can go between them."""
        spec = layer.spec
        for depth in range(spec.num_layers):
            inputs = spec.hidden_size * len(spec.suffixes) if depth else layer.input.channels
            unnamed = ("weight_ih",) if spec.input_mode == "skip_input" and not depth else ()
            self._add(layer, (layer.name, depth), recurrent(spec, inputs, 1), depth, unnamed)

    def run(self, layers, batch):
        for layer in layers:
            if layer.branches:
                samples = zip(*(self.run(branch, batch) for branch in layer.branches), strict=True)
                batch = self.run(layer.after, [merged(layer.spec, ys, torch.cat) for ys in samples])
            elif layer.spec.type == "batch_norm":
                batch = self.modules[layer.name](torch.cat(batch)).split([len(x) for x in batch])
            else:
                batch = [self._apply(layer, x, slot) for slot, x in enumerate(batch)]
        return batch

    def _dropped(self, x, probability, name, slot):
        return x * torch.from_numpy(self.masks(name, slot)[: len(x)]) if probability else x

    def _apply(self, layer, x, slot):
        spec, module = layer.spec, self.modules.get(layer.name)
        if spec.type == "rnn":
            for depth in range(spec.num_layers):
                x = self._dropped(
                    x, spec.dropout_probability * bool(depth), f"{layer.name}.{depth}", slot
                )
                (x,), state = self.modules[layer.name, depth](x[None])
            return x if spec.output == "sequence" else final_states(state, len(spec.suffixes))
        if spec.type == "dropout":
            return self._dropped(x, spec.probability, layer.name, slot)
        if isinstance(module, nn.Identity):
            return x.reshape(-1, *layer.output.dims)
        is_sliding = spec.type in ("convolution", "pooling", "upsample", "group_norm")
        if is_sliding and layer.input.is_vector_sequence:
            return module(x.T[None])[0].T
        return module(x.flatten(1) if spec.type == "linear" else x)

    def loss(self, step):
        trial, loss, ids = self.trial, self.config.loss, self.trial.ids(step)
        self.masks = trial.masks(step)
        outputs = self.run(self.config.layers, [torch.from_numpy(x) for x in trial.inputs(ids)])
        pairs = zip(trial.targets(ids), outputs, strict=True)
        truth = torch.cat([torch.as_tensor(target)[: len(y)] for target, y in pairs])
        x = torch.cat(list(outputs))
        final = self.config.layers[-1].spec.type
        weights = getattr(loss, "class_weights", None)
        weights = weights and torch.tensor(weights, dtype=x.dtype)
        if loss.for_classes:
            x = x.log() if final == "softmax" else x
            if loss.type == "nll":
                return functional.nll_loss(x.flatten(1), truth, weights)
            return functional.cross_entropy(
                x.flatten(1), truth, weights, label_smoothing=loss.label_smoothing
            )
        if loss.type == "binary_cross_entropy":
            x = x.logit() if final == "sigmoid" else x
            return functional.binary_cross_entropy_with_logits(
                x, truth.double(), pos_weight=weights
            )
        if loss.type == "poisson":
            counts = truth.double()
            perfect = (counts - counts.xlogy(counts)).mean()
            return functional.poisson_nll_loss(x, counts, final != "softplus") - perfect
        if loss.type == "quantile":
            shares = torch.tensor(loss.quantiles, dtype=x.dtype)
            under = truth.reshape(-1, 1) - x.reshape(-1, len(shares))
            return torch.maximum(under * shares, under * (shares - 1)).mean()
        if loss.type == "huber":
            return functional.huber_loss(x, truth.double(), delta=loss.delta)
        return (functional.l1_loss if loss.type == "mae" else functional.mse_loss)(
            x, truth.double()
        )

    def train(self, steps, scheduler_for=None):
        """The loss of each step."""
        solver, losses = self.config.solver, []
        optimizer = optimizer_for(solver, self.trained)
        scheduler = scheduler_for and scheduler_for(optimizer)
        for step in steps:
            optimizer.zero_grad()
            (loss := self.loss(step)).backward()
            if solver.clip_norm:
                nn.utils.clip_grad_norm_(self.trained, solver.clip_norm)
            for tensor in self.trained:
                tensor.grad += solver.l1 * tensor.detach().sign()
            optimizer.step()
            if scheduler:
                scheduler.step()
            losses.append(loss.item())
        return losses

    def state(self):
        return {name: tensor.detach().numpy() for name, tensor in self.tensors.items()}
