// Positions in a window's three axes, Z, Y and X.
#pragma once
#include "common.cu"

// A row of the batch, and a position in it. Positions are numbered as [row, z, y, x].
struct Place {
  int row, z, y, x;
};

template <unsigned DEPTH, unsigned HEIGHT, unsigned WIDTH>
Place place_of(unsigned number) {
  return {int(number / (WIDTH * HEIGHT * DEPTH)), int(number / (WIDTH * HEIGHT) % DEPTH),
          int(number / WIDTH % HEIGHT), int(number % WIDTH)};
}

template <class Op>
struct Window {
  using Z = typename Op::Z;
  using Y = typename Op::Y;
  using X = typename Op::X;

  static Place input(unsigned number) { return place_of<Z::SIZE, Y::SIZE, X::SIZE>(number); }
  static Place output(unsigned number) { return place_of<Z::OUTPUT, Y::OUTPUT, X::OUTPUT>(number); }
  static Place tap(unsigned number) { return place_of<Z::FILTER, Y::FILTER, X::FILTER>(number); }

  static unsigned input_number(int row, int z, int y, int x) {
    return ((row * Z::SIZE + z) * Y::SIZE + y) * X::SIZE + x;
  }
  static unsigned output_number(int row, int z, int y, int x) {
    return ((row * Z::OUTPUT + z) * Y::OUTPUT + y) * X::OUTPUT + x;
  }
  static int tap_number(int z, int y, int x) { return (z * Y::FILTER + y) * X::FILTER + x; }
};

// The input position under a tap of a window; outside the input, it is padding.
template <class Axis>
int input_position(int output, int tap) {
  return output * Axis::STRIDE - Axis::PADDING + tap * Axis::DILATION;
}
