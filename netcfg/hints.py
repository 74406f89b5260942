"""Guesses at what a user meant: near misses, and the names that other frameworks use."""

from collections.abc import Iterable
from difflib import get_close_matches

from trainnet.netcfg.fields import folded

# Our word -> what PyTorch, Keras, Caffe and Juice call it. The first that fits its place wins.
_OTHER_NAMES = {
    "filter_shape": "kernel_size kernel kernel_shape pool_size filter_size size window_size",
    "num_output": "out_channels filters channels num_filters output_size units num_outputs",
    "output_size": "out_features units num_output outputs size neurons output_dim hidden_size "
    "embedding_dim",
    "hidden_size": "units hidden hidden_units hidden_dim size output_size num_output",
    "factor": "scale_factor size scale",
    "branches": "layers paths towers",
    "merge": "mode combine",
    "shortcut": "downsample projection skip",
    "num_layers": "layers depth n_layers",
    "stride": "strides step",
    "padding": "pad",
    "dilation": "dilation_rate",
    "bias": "use_bias bias_term",
    "filler": "kernel_initializer weight_filler init initializer",
    "mode": "pool pool_type",
    "global": "global_pooling",
    "rnn_type": "cell cell_type mode nonlinearity",
    "dropout_probability": "dropout",
    "probability": "p rate dropout_ratio",
    "slope": "negative_slope alpha",
    "epsilon": "eps",
    "shape": "target_shape size input_shape",
    "learning_rate": "lr base_lr rate",
    "betas": "beta_1 beta_2 beta1 beta2",
    "weight_decay": "l2 decay",
    "clip_norm": "clipnorm max_norm clip_gradients gradient_clip_val",
    "schedule": "scheduler lr_policy lr_scheduler",
    "accumulate": "iter_size accumulate_grad_batches",
    "stepsize": "step_size",
    "stepvalue": "milestones",
    "epochs": "num_epochs n_epochs max_epochs",
    "batch_size": "batch minibatch_size",
    "patience": "early_stopping",
    "validation": "val valid dev",
    "path": "file filename folder dir",
    "source": "type name dataset",
    "window": "lookback seq_len sequence_length input_size input_chunk_length",
    "horizon": "h pred_len output_chunk_length",
    "target": "targets label y target_col",
    "time": "date time_col timestamp",
    "id": "unique_id group group_id",
    "known": "future_covariates futr_exog_list",
    "separator": "sep delimiter",
    "missing_values": "na_values",
    "series": "csv time_series",
    "color": "colour",
    "solver": "optimizer optimiser optim",
    "loss": "criterion objective",
    "layers": "model network net layer",
    "data": "dataset",
    "train": "training fit trainer",
    "input": "input_shape inputs",
    "convolution": "conv conv1d conv2d conv3d convolution2d",
    "pooling": "pool maxpool maxpool1d maxpool2d maxpool3d maxpooling maxpooling1d maxpooling2d",
    "upsample": "upsampling upsampling1d upsampling2d upsampling3d interpolate",
    "concat": "cat concatenate",
    "add": "sum",
    "multiply": "mul product",
    "linear": "dense fc inner_product fully_connected",
    "batch_norm": "bn batchnorm1d batchnorm2d batchnorm3d batch_normalization",
    "cross_entropy": "ce cross_entropy_loss categorical_crossentropy softmax_with_loss "
    "sparse_categorical_crossentropy",
    "binary_cross_entropy": "bce bce_loss bce_with_logits_loss binary_crossentropy",
    "poisson": "poisson_nll poisson_nll_loss",
    "class_weights": "class_weight weight weights pos_weight",
    "heads": "num_heads n_heads nhead n_head",
    "causal": "is_causal use_causal_mask",
    "groups": "num_groups",
    "count": "num_embeddings input_dim vocab_size",
    "max_steps": "max_iter steps iterations max_len max_length",
    "attention": "multihead_attention self_attention mha",
    "position": "positional_encoding positional_embedding position_embedding",
    "layer_norm": "ln layer_normalization",
    "group_norm": "gn group_normalization",
    "silu": "swish",
    "nll": "nll_loss negative_log_likelihood",
    "mse": "mse_loss mean_squared_error l2 euclidean_loss",
    "mae": "l1 l1_loss mean_absolute_error",
    "huber": "smooth_l1 huber_loss",
    "average": "avg ave mean",
    "glorot": "xavier glorot_uniform",
    "he": "kaiming he_normal msra",
    "fixed": "constant none",
    "cosine": "cosine_annealing",
    "native": "cpu",
    "cuda": "gpu",
}
_AVERAGE = "write `{type: pooling, mode: average, filter_shape: 2}`"
_GLOBAL = "write `{type: pooling, mode: average, global: true}`"
_TRANSPOSED = "write `{type: convolution, transposed: true, num_output: 8, filter_shape: 2}`"
_DEPTHWISE = "write a `convolution` whose `groups` and `num_output` are its input's channels"
_MERGED = "write `{type: parallel, merge: concat, branches: [[...], [...]]}`, or `merge: add`"
_RESIDUAL = "write `{type: sequential, residual: true, layers: [...]}`"
_TRANSFORMER = "build it of `attention` and `layer_norm`; `init --from patch-transformer` has one"
_INFERRED = "remove it: a layer's input size follows from the layer before it"

# Words whose counterpart is more than another word.
_ADVICE = {
    "bidirectional": "write `direction_mode: bidirectional`",
    "returnsequences": "write `output: sequence`",
    "activation": "an activation is a layer of its own: add a line such as `- relu`",
    "causal": "write `padding: causal` on a convolution",
    "ceilmode": "write `rounding: ceil`",
    "countincludepad": "write `mode: average_include_padding`",
    "trainable": "write `frozen: true` to keep a layer as it is",
    "nesterov": "write `type: nesterov`",
    "batchfirst": "remove it: shapes leave out the batch",
    "maxiter": "write it as `max_steps`, under `train`",
    "minibatchsize": "write it as `batch_size`, under `train`",
    "backend": "choose it on the command line, with `--backend`",
    "device": "choose it on the command line, with `--backend`",
    **dict.fromkeys(["inchannels", "infeatures", "inputsize", "inputdim"], _INFERRED),
    **dict.fromkeys(["numfeatures", "numchannels", "normalizedshape", "embeddim"], _INFERRED),
}
_LAYER_ADVICE = {
    "lstm": "write `{type: rnn, rnn_type: lstm, hidden_size: 32}`",
    "gru": "write `{type: rnn, rnn_type: gru, hidden_size: 32}`",
    "simplernn": "write `{type: rnn, rnn_type: tanh, hidden_size: 32}`",
    **dict.fromkeys(["avgpool", "avgpool1d", "avgpool2d", "averagepooling2d"], _AVERAGE),
    **dict.fromkeys(["globalaveragepooling2d", "adaptiveavgpool2d"], _GLOBAL),
    **dict.fromkeys(["convtranspose1d", "convtranspose2d", "conv2dtranspose"], _TRANSPOSED),
    **dict.fromkeys(["deconvolution", "transposedconvolution", "convtranspose"], _TRANSPOSED),
    **dict.fromkeys(["residual", "resblock", "residualblock", "skip", "shortcut"], _RESIDUAL),
    **dict.fromkeys(["transformer", "transformerencoder", "transformerencoderlayer"], _TRANSFORMER),
    **dict.fromkeys(["depthwiseconv1d", "depthwiseconv2d", "depthwise"], _DEPTHWISE),
    **dict.fromkeys(["concat", "concatenate", "add", "multiply", "eltwise"], _MERGED),
}


def foreign(word: str, options: Iterable[str]) -> str | None:
    """Return the option that `word` names in another spelling or another framework."""
    return _spellings(options).get(folded(word))


def closest(word: str, options: Iterable[str]) -> str | None:
    """Return the option that `word` most likely misspells, or None if none is close."""
    spellings = _spellings(options)
    matches = get_close_matches(folded(word)[:100], spellings, n=1, cutoff=0.72)
    return spellings[matches[0]] if matches else None


def key_advice(word: str) -> str | None:
    """Return what to write instead of another framework's key, if that is known."""
    return _ADVICE.get(folded(word))


def layer_advice(word: str) -> str | None:
    """Return what to write instead of another framework's layer, if that is known."""
    return _LAYER_ADVICE.get(folded(word))


def _spellings(options: Iterable[str]) -> dict[str, str]:
    """Map each folded name of an option, ours and other frameworks', to that option."""
    spellings = {folded(option): option for option in options}
    for option in list(spellings.values()):
        for other in _OTHER_NAMES.get(option, "").split():
            spellings.setdefault(folded(other), option)
    return spellings
