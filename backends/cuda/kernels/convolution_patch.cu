// A convolution's operand A, read in place. Windows overlap, so copying each into a tile moves a
// value once for each tap. A patch is the contiguous range of the padded image under all of a
// tile's windows, copied once to shared memory as [positions, PITCH]. A tap is then an offset, and
// each row of a fragment is loaded from where it lies.
//
// The problem gives the image by `image(op)`, and the position of row m by `corner(m)`.
#pragma once
#include "tiles.cu"
#include "window.cu"

template <class Op, class Problem, int BANDS, bool IS_USED = Op::USES_PATCH>
struct Patch {};

template <class Op, class Problem, int BANDS>
struct Patch<Op, Problem, BANDS, true> {
  using Image = typename Op::Image;  // padded by BEFORE on each axis, up to SIZE
  using W = Window<Image>;
  static constexpr unsigned CHANNELS = Image::CHANNELS, PITCH = CHANNELS + 4;
  const float* rows[BANDS / 2];

  static unsigned start_of(unsigned m) {
    const Place at = Problem::corner(min(m, Op::M - 1u));
    return W::input_number(at.row, at.z * W::Z::STRIDE, at.y * W::Y::STRIDE, at.x * W::X::STRIDE);
  }

  static unsigned offset_of(unsigned tap_number) {
    const Place tap = W::tap(Image::FLIPS ? Op::TAPS - 1 - tap_number : tap_number);
    return W::input_number(0, tap.z * W::Z::DILATION, tap.y * W::Y::DILATION,
                           tap.x * W::X::DILATION);
  }

  // Starts the copies for the tile at `top`, in which this warp's rows start at `row`.
  void begin(const Op& op, float* shared, unsigned top, unsigned row) {
    const unsigned first = start_of(top);
    const unsigned stop =
        start_of(top + Op::TILE_M - 1) + offset_of(Image::FLIPS ? 0 : Op::TAPS - 1) + 1;
#pragma unroll 2
    for (unsigned i = threadIdx.x; i < (stop - first) * (CHANNELS / 4); i += THREADS) {
      const unsigned position = i / (CHANNELS / 4), channel = i % (CHANNELS / 4) * 4;
      const Place at = W::input(first + position);
      const unsigned z = at.z - W::Z::BEFORE, y = at.y - W::Y::BEFORE, x = at.x - W::X::BEFORE;
      const unsigned source = ((at.row * W::Z::REAL + z) * W::Y::REAL + y) * W::X::REAL + x;
      start_copy<4>(shared + position * PITCH + channel,
                    Problem::image(op) + (source * CHANNELS + channel),
                    z < W::Z::REAL && y < W::Y::REAL && x < W::X::REAL);
    }
#pragma unroll
    for (int i = 0; i < BANDS / 2; ++i)
      rows[i] =
          shared + (start_of(top + row + 16 * i + lane() % 16) - first) * PITCH + lane() / 16 * 4;
  }

  // Loads fragments as `Tile::read` does, for 8 channels of one tap. A depth past K repeats the
  // last, which is harmless because B is zero there.
  void read(unsigned k, unsigned (&values)[BANDS][2]) const {
    k = min(k, Op::K - 8u);
    const unsigned offset = offset_of(k / CHANNELS) * PITCH + k % CHANNELS;
#pragma unroll
    for (int i = 0; i < BANDS / 2; ++i) read_two_bands(rows[i] + offset, values + 2 * i);
  }
};
