"""What the ways to run a recurrent layer have in common."""

from trainnet.backends.ops import Rnn, RnnBackward

RnnPass = Rnn | RnnBackward
ACTIVATIONS = ("gates", "previous", "y", "dy", "dgates", "dhidden")  # that may be bfloat16


def named(function: str, op: RnnPass) -> str:
    return f"{function}_backward" if isinstance(op, RnnBackward) else function
