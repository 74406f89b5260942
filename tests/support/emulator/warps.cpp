// The instructions that a whole warp runs together. Unlike the kernels, they are built optimised.
#include "instructions.cu"

bool any_lane_waits(bool waits) {
  const unsigned long long* all = warp_exchange(waits);
  for (int lane = 0; lane < 32; ++lane) waits |= all[lane];
  if (waits) park();
  return waits;
}

void load_matrices(float (&values)[4], const float* row) {
  if (size_t(row) % 16) __builtin_trap();
  const unsigned long long* rows = warp_exchange(size_t(row));
  for (int i = 0; i < 4; ++i)
    values[i] = ((const float*)rows[8 * i + threadIdx.x % 32 / 4])[threadIdx.x % 4];
}

void multiply_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  unsigned long long left[2][32], right[32];
  for (int half = 0; half < 2; ++half)
    memcpy(left[half], warp_exchange(a[half] | 1ull * a[half + 2] << 32), sizeof right);
  memcpy(right, warp_exchange(b[0] | 1ull * b[1] << 32), sizeof right);
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i)
    for (int k = 0; k < 8; ++k)
      c[i] += __int_as_float(left[i / 2][lane / 4 * 4 + k % 4] >> k / 4 * 32) *
              __int_as_float(right[(lane % 4 * 2 + i % 2) * 4 + k % 4] >> k / 4 * 32);
}
