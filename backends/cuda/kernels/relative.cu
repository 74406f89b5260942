// Measures a window's inputs and targets from its last row. x and y are [batch, SAMPLE_SIZE], and
// there is a thread for each of their SIZE values.
#pragma once
#include "common.cu"

// Subtracts from each value its anchor. One in another channel is first converted to this channel's
// units.
template <class Op>
void recenter(const Op& op, Grid grid) {
  grid.each(Op::SIZE, [&](unsigned i) {
    const unsigned at = i % Op::SAMPLE_SIZE, channel = i % Op::CHANNELS;
    const int anchor = op.anchors[at];
    float level = 0.0f;
    if (anchor >= 0) {
      const unsigned other = anchor % Op::CHANNELS;
      level = op.x[i - at + anchor];
      if (other != channel)
        level = (level / op.scale[other] + (op.center[other] - op.center[channel])) *
                op.scale[channel];
    }
    op.y[i] = op.x[i] - level;
  });
}

// Subtracts row [batch, WIDTH] from each run of WIDTH values of its sample.
template <class Op>
void subtract_row(const Op& op, Grid grid) {
  grid.each(Op::SIZE, [&](unsigned i) {
    op.y[i] = op.x[i] - op.row[i / Op::SAMPLE_SIZE * Op::WIDTH + i % Op::WIDTH];
  });
}
