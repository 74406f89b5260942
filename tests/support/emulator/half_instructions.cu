// Stands in for the instructions of 16-bit numbers and of warpgroups. These round as a GPU does.
#pragma once
#include "instructions.cu"

template <bool IS_BFLOAT16>
unsigned rounded_half(float value) {
  const unsigned bits = __float_as_int(value), sign = bits >> 16 & 0x8000, size = bits << 1 >> 1;
  if (value != value) return 0x7FFF;
  if (IS_BFLOAT16) return bits + 0x7FFF + (bits >> 16 & 1) >> 16;
  if (fabsf(value) >= 65520.0f) return sign | 0x7C00;
  if (fabsf(value) < 0x1p-14f) return sign | __float_as_int(fabsf(value) + 0.5f) & 0x7FF;
  return sign | size - (112 << 23) + 0xFFF + (size >> 13 & 1) >> 13;
}

template <bool IS_BFLOAT16>
unsigned rounded_pair(float first, float second) {
  return rounded_half<IS_BFLOAT16>(first) | rounded_half<IS_BFLOAT16>(second) << 16;
}

template <bool IS_BFLOAT16>
float widened(unsigned pair, int half) {
  const unsigned bits = pair >> 16 * half & 0xFFFF;
  if (IS_BFLOAT16) return __int_as_float(bits << 16);
  const unsigned exponent = (bits & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
  return __int_as_float(bits >> 15 << 31 | (bits & 0x7FFF) << 13 | exponent) * 0x1p112f;
}

inline char* shared_bytes() { return reinterpret_cast<char*>(shared_memory()); }
inline unsigned shared_address(const void* pointer) { return (const char*)pointer - shared_bytes(); }

inline void start_chunk_copy(unsigned target, const void* source, bool is_real) {
  start_copy<4>((float*)(shared_bytes() + target), is_real ? (const float*)source : nullptr, is_real);
}

inline unsigned half_at(unsigned address) { return *(unsigned short*)(shared_bytes() + address); }

template <bool TRANSPOSES>
void load_half_matrices(unsigned (&pairs)[4], unsigned row) {
  const unsigned long long* rows = warp_exchange(row);
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4 * 2;
  for (int i = 0; i < 4; ++i) {
    const auto value = [&](int r, int c) {
      return TRANSPOSES ? half_at(rows[8 * i + c] + 2 * r) : half_at(rows[8 * i + r] + 2 * c);
    };
    pairs[i] = value(g, t) | value(g, t + 1) << 16;
  }
}

template <bool IS_BFLOAT16>
void multiply_in_warp(float* c, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  unsigned long long left[2][32], right[32];
  for (int half = 0; half < 2; ++half)
    memcpy(left[half], warp_exchange(a[half] | 1ull * a[half + 2] << 32), sizeof right);
  memcpy(right, warp_exchange(b0 | 1ull * b1 << 32), sizeof right);
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i)
    for (int k = 0; k < 16; ++k)
      c[i] += widened<IS_BFLOAT16>(left[i / 2][lane / 4 * 4 + k % 8 / 2] >> k / 8 * 32, k % 2) *
              widened<IS_BFLOAT16>(right[(lane % 4 * 2 + i % 2) * 4 + k % 8 / 2] >> k / 8 * 32, k % 2);
}

inline void publish_to_warpgroups() {}
inline void begin_warpgroup_products() {}
inline void end_warpgroup_products() {}
template <int PENDING>
void await_warpgroup_products() {}
inline void pin(float&) {}

// Value (i, k) of the operand that a descriptor with the 128-byte swizzle stands for.
template <bool IS_BFLOAT16, bool ALONG_DEPTH>
float described(unsigned long long descriptor, int i, int k) {
  const auto field = [&](int first_bit) { return unsigned(descriptor >> first_bit & 0x3FFF) * 16; };
  const int line = ALONG_DEPTH ? i : k, within = ALONG_DEPTH ? k : i;
  const unsigned address =
      field(0) + within / 64 * field(16) + line / 8 * field(32) + line % 8 * 128 + within % 64 * 2;
  return widened<IS_BFLOAT16>(half_at(address ^ (address >> 7 & 7) << 4), 0);
}

template <bool IS_BFLOAT16, bool A_ALONG_DEPTH, bool B_ALONG_DEPTH, int COUNT>
void multiply_in_warpgroup(float (&c)[COUNT], unsigned long long a, unsigned long long b) {
  const int top = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4, left = threadIdx.x % 4 * 2;
  for (int i = 0; i < COUNT; ++i)
    for (int k = 0; k < 16; ++k)
      c[i] += described<IS_BFLOAT16, A_ALONG_DEPTH>(a, top + i / 2 % 2 * 8, k) *
              described<IS_BFLOAT16, B_ALONG_DEPTH>(b, left + i / 4 * 8 + i % 2, k);
}
