// The instructions that C++ has no words for. No CUDA header is needed anywhere.
#pragma once

inline float* shared_memory() {
  extern __shared__ __align__(16) float memory[];
  return memory;
}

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

#if __CUDA_ARCH__ >= 800
// Tensor cores cut a float short; rounding it first keeps their sums unbiased.
inline unsigned to_tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

// A warp's c [16, 8] += a [16, 8] @ b [8, 8].
inline void multiply_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#else
unsigned to_tf32(float value);
void multiply_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
#endif
