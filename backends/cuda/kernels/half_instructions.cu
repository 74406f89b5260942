// Wrappers for the PTX instructions of 16-bit numbers, which need sm_80, and of warpgroups, which
// need sm_90a.
#pragma once

// Rounds two floats to the nearest 16-bit numbers. The first takes the low half.
template <bool IS_BFLOAT16>
unsigned rounded_pair(float first, float second) {
  unsigned pair;
  if (IS_BFLOAT16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

template <bool IS_BFLOAT16>
float widened(unsigned pair, int half) {
  if (IS_BFLOAT16) return __uint_as_float(half ? pair & 0xFFFF0000 : pair << 16);
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)(pair >> 16 * half)));
  return value;
}

// Shared memory again, aligned as the tensor cores' swizzle needs.
inline char* shared_bytes() {
  extern __shared__ __align__(1024) char bytes[];
  return bytes;
}

inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts copying 16 bytes to shared memory, or zeros unless `is_real`.
inline void start_chunk_copy(unsigned target, const void* source, bool is_real) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
               "r"(is_real ? 16 : 0)
               : "memory");
}

// A warp reads four [8, 8] matrices. Lane 8 i + r names row r of matrix i. Of each matrix, or of
// its transpose, a lane gets row lane / 4, values 2 (lane % 4) and the next.
template <bool TRANSPOSES>
void load_half_matrices(unsigned (&pairs)[4], unsigned row) {
  if (TRANSPOSES)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(row)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(row)
                 : "memory");
}

// A warp's c [16, 8] += a [16, 16] @ b [16, 8]. With g = lane / 4 and t = 2 (lane % 4), a lane's
// fragments are these and their neighbours in depth (a, b) or in the row (c):
//   a: (g, t), (g + 8, t), (g, t + 8), (g + 8, t + 8)
//   b: (t, g), (t + 8, g)
//   c: (g, t), (g + 8, t)
template <bool IS_BFLOAT16>
void multiply_in_warp(float* c, const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MMA(TYPE)                                                           \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 "        \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                      \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if (IS_BFLOAT16) MMA("bf16");
  else MMA("f16");
}

// Lets the tensor cores see what this thread has put in shared memory, after the next barrier.
inline void publish_to_warpgroups() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
inline void begin_warpgroup_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void end_warpgroup_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most PENDING of the latest groups of products are unfinished.
template <int PENDING>
void await_warpgroup_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from reading a sum before the wait that precedes this call.
inline void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

#define REGISTERS_0_31 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define REGISTERS_32_63 \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define REGISTERS_64_127 \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_4(I) "+f"(c[I]), "+f"(c[I + 1]), "+f"(c[I + 2]), "+f"(c[I + 3])
#define SUMS_16(I) SUMS_4(I), SUMS_4(I + 4), SUMS_4(I + 8), SUMS_4(I + 12)
#define SUMS_32(I) SUMS_16(I), SUMS_16(I + 16)
#define WGMMA_OF(TYPE, SHAPE, REGISTERS, OTHERS, ...)                                   \
  asm volatile("wgmma.mma_async.sync.aligned." SHAPE ".f32." TYPE "." TYPE " {" REGISTERS \
               "}, " OTHERS ";"                                                         \
               : __VA_ARGS__                                                            \
               : "l"(a), "l"(b), "n"(int(!A_ALONG_DEPTH)), "n"(int(!B_ALONG_DEPTH)))
#define WGMMA(...)                                \
  if (IS_BFLOAT16) WGMMA_OF("bf16", __VA_ARGS__); \
  else WGMMA_OF("f16", __VA_ARGS__)

// Four warps start c [64, N] += a [64, 16] @ b [16, N], whose operands are descriptors of shared
// memory. Each warp has 16 rows of c, as N / 8 fragments like those of `multiply_in_warp`.
template <bool IS_BFLOAT16, bool A_ALONG_DEPTH, bool B_ALONG_DEPTH, int COUNT>
void multiply_in_warpgroup(float (&c)[COUNT], unsigned long long a, unsigned long long b) {
  if constexpr (COUNT == 32) {
    WGMMA("m64n64k16", REGISTERS_0_31, "%32, %33, 1, 1, 1, %34, %35", SUMS_32(0));
  } else if constexpr (COUNT == 64) {
    WGMMA("m64n128k16", REGISTERS_0_31 ", " REGISTERS_32_63, "%64, %65, 1, 1, 1, %66, %67",
          SUMS_32(0), SUMS_32(32));
  } else {
    static_assert(COUNT == 128);
    WGMMA("m64n256k16", REGISTERS_0_31 ", " REGISTERS_32_63 ", " REGISTERS_64_127,
          "%128, %129, 1, 1, 1, %130, %131", SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96));
  }
}
