// C = A times B transposed, on Hopper. One warp fills a ring of stages with TMA, and two warpgroups multiply them.
// A block makes a tile of 128 rows and WIDTH columns, which is 128 or 256.
// With BY_HAND, each zone is timed with clock64 instead, and each warp leaves its cycles in `spent`.
#include <cstdint>
#include <cuda.h>
#include <cuda_fp16.h>

constexpr int TILE = 128, DEPTH = 64, STAGES = 4, CONSUMER_WARPS = 8;
struct Stage { __half a[TILE * DEPTH], b[WIDTH * DEPTH]; };

#ifdef BY_HAND
constexpr int ZONES = 5;
struct Stopwatch {
    long long& total;
    long long start = clock64();
    __device__ ~Stopwatch() { total += clock64() - start; }
};
#define ZONE(number, name) Stopwatch stopwatch{cycles[number]}
#else
#define ZONE(number, name) WB_ZONE(name)
#endif

__device__ uint32_t address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void wait_for(uint64_t* barrier, int parity) {
    uint32_t done;
    for (uint32_t tries = 0;; tries++) {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(address(barrier)), "r"(parity) : "memory");
        if (done) return;
        if (tries > 1 << 20) __trap();
    }
}

__device__ void load(uint32_t tile, const CUtensorMap* map, int column, int row, uint64_t* barrier) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
        :: "r"(tile), "l"(map), "r"(column), "r"(row), "r"(address(barrier)) : "memory");
}

// Rows of 128 bytes with the 128-byte swizzle, in groups of eight that lie 1,024 bytes apart.
__device__ uint64_t describe(uint32_t tile) { return (tile & 0x3FFFF) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62; }

#define FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define TEN(tens) "%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" #tens "6,%" #tens "7,%" \
    #tens "8,%" #tens "9,"
#define SIXTY_FOUR(i) SIXTEEN(i), SIXTEEN(i + 16), SIXTEEN(i + 32), SIXTEEN(i + 48)
#define SIXTY TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)
#if WIDTH == 128
#define PRODUCT "m64n128k16.f32.f16.f16 {" SIXTY "%60,%61,%62,%63}, %64, %65"
#define SUMS SIXTY_FOUR(0)
#else
#define PRODUCT "m64n256k16.f32.f16.f16 {" SIXTY TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) \
    "%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129"
#define SUMS SIXTY_FOUR(0), SIXTY_FOUR(64)
#endif

__device__ void multiply(float (&d)[WIDTH / 2], uint32_t a, uint32_t b) {
    const uint64_t of_a = describe(a), of_b = describe(b);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int at = 0; at < DEPTH / 8; at += 2) {
        asm volatile("{ .reg .pred add; setp.eq.b32 add, 0, 0; wgmma.mma_async.sync.aligned." PRODUCT ", add, 1, 1, 0, 0; }"
                     : SUMS : "l"(of_a + at), "l"(of_b + at) : "memory");
    }
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

__global__ void __launch_bounds__(32 * CONSUMER_WARPS + 32) gemm(
    const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* c, int n, long long* spent) {
    extern __shared__ char room[];
    __shared__ uint64_t filled[STAGES], emptied[STAGES];
    const uint32_t stages = (address(room) + 1023) & ~1023u;
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const int top = blockIdx.y * TILE, left = blockIdx.x * WIDTH;
    if (threadIdx.x < STAGES) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(address(filled + lane)) : "memory");
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(address(emptied + lane)), "n"(CONSUMER_WARPS));
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
#ifdef BY_HAND
    long long cycles[ZONES] = {}, began = clock64();
#endif

    if (warp < CONSUMER_WARPS) {
        float d[WIDTH / 2] = {};
        for (int step = 0; step < n / DEPTH; step++) {
            const uint32_t stage = stages + step % STAGES * sizeof(Stage);
            { ZONE(0, "wait for a tile"); wait_for(filled + step % STAGES, step / STAGES % 2); }
            { ZONE(1, "multiply"); multiply(d, stage + warp / 4 * sizeof(Stage::a) / 2, stage + sizeof(Stage::a)); }
            if (!lane) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(address(emptied + step % STAGES)));
            __syncwarp();
        }
        ZONE(2, "store");
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i += 2) {
            const int row = top + 16 * warp + lane / 4 + 8 * (i / 2 % 2), column = left + 8 * (i / 4) + 2 * (lane % 4);
            *reinterpret_cast<float2*>(c + (size_t)row * n + column) = {d[i], d[i + 1]};
        }
    } else if (!lane) {
        for (int step = 0; step < n / DEPTH; step++) {
            const uint32_t stage = stages + step % STAGES * sizeof(Stage);
            uint64_t* barrier = filled + step % STAGES;
            { ZONE(3, "wait for room"); wait_for(emptied + step % STAGES, (step / STAGES + 1) % 2); }
            ZONE(4, "load");
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                         :: "r"(address(barrier)), "n"(sizeof(Stage)) : "memory");
            load(stage, &a, step * DEPTH, top, barrier);
            load(stage + sizeof(Stage::a), &b, step * DEPTH, left, barrier);
        }
    }
#ifdef BY_HAND
    long long* own = spent + ((blockIdx.y * gridDim.x + blockIdx.x) * (CONSUMER_WARPS + 1) + warp) * (ZONES + 1);
    if (!lane) own[ZONES] = clock64() - began;
    for (int zone = 0; zone < ZONES && !lane; zone++) own[zone] = cycles[zone];
#endif
}
