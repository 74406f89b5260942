// Wrappers for the PTX instructions that the kernels need. No CUDA header is needed anywhere.
#pragma once

inline float* shared_memory() {
  extern __shared__ __align__(16) float memory[];
  return memory;
}

// A launch may begin while the one before it is ending. This waits for that one's results.
inline void await_previous_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// These bypass L1, so that blocks which run together see each other's values.
inline void load_across_blocks(float (&values)[4], const float* source) {
  asm volatile("ld.relaxed.gpu.global.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(values[0]), "=f"(values[1]), "=f"(values[2]), "=f"(values[3])
               : "l"(source)
               : "memory");
}
inline void store_across_blocks(float* target, float value) {
  asm volatile("st.relaxed.gpu.global.f32 [%0], %1;" ::"l"(target), "f"(value) : "memory");
}
inline void store_across_blocks(float* target, float first, float second) {
  asm volatile("st.relaxed.gpu.global.v2.f32 [%0], {%1, %2};" ::"l"(target), "f"(first), "f"(second)
               : "memory");
}

// A block that counts an arrival sees all that the arriving block wrote before it.
inline void announce_arrival(int* count) {
  asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(count) : "memory");
}
inline int count_arrivals(const int* count) {
  int value;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(count) : "memory");
  return value;
}

inline bool any_lane_waits(bool waits) { return __any_sync(~0u, waits); }

// Starts copying COUNT floats to shared memory, or zeros unless `is_real`.
template <int COUNT>
void start_copy(float* target, const float* source, bool is_real) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = __cvta_generic_to_shared(target);
  const int bytes = is_real ? 4 * COUNT : 0;
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(source),
               "n"(4 * COUNT), "r"(bytes)
               : "memory");
#else
#pragma unroll
  for (int i = 0; i < COUNT; ++i) target[i] = is_real ? source[i] : 0.0f;
#endif
}

inline void prefetch_to_l2(const void* source) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(source));
}

inline void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most PENDING of this thread's latest groups are unfinished.
template <int PENDING>
void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// A warp reads four [8, 4] matrices from shared memory. Lane 8 i + r names row r of matrix i, and
// each lane gets value `lane` of each matrix.
inline void load_matrices(float (&values)[4], const float* row) {
  const unsigned address = __cvta_generic_to_shared(row);
  unsigned bits[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
               : "r"(address)
               : "memory");
#pragma unroll
  for (int i = 0; i < 4; ++i) values[i] = __uint_as_float(bits[i]);
}

// Tensor cores truncate a float to TF32. Scaling it up first by the mean of that loss keeps their
// sums unbiased, in one instruction, and leaves small whole numbers and NaN as they are.
inline unsigned to_tf32(float value) { return __float_as_uint(value * (1.0f + 0.7213f / 2048)); }

// A warp's c [16, 8] += a [16, 8] @ b [8, 8]. With g = lane / 4 and t = lane % 4, a lane's
// fragments are:
//   a: (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)
//   b: (t, g), (t + 4, g)
//   c: (g, 2 t), (g, 2 t + 1), (g + 8, 2 t), (g + 8, 2 t + 1)
inline void multiply_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  __trap();
#endif
}
