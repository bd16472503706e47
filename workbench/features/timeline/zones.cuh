// Comes before a source whose zones are timed. Its names are long, because the user's -D options apply to it too.
namespace workbench_timeline {

constexpr unsigned most_multiprocessors = 256, most_warps = 64, slots_in_run = 32;
__device__ unsigned runs_reserved[most_multiprocessors];
__device__ unsigned next_slots[most_multiprocessors][32][most_warps];
// Each has the low word of the clock at its start, its cycles, its name's hash above its warp, and its block.
__device__ uint4 zone_records[most_multiprocessors][WORKBENCH_ZONES_KEPT];
// Nanoseconds beside cycles, early and late, since each multiprocessor has a clock of its own.
__device__ ulonglong2 clock_readings[most_multiprocessors][2];

constexpr __host__ __device__ unsigned hash_of_name(const char* zone_name, unsigned hash_so_far = 2166136261u) {
    return *zone_name ? hash_of_name(zone_name + 1, (hash_so_far ^ (unsigned char)*zone_name) * 16777619u) : hash_so_far;
}

#ifdef __CUDA_ARCH__
template <unsigned name_hash> struct TimedZone {
    unsigned zone_place, zone_slot = ~0u, zone_start;

    // An atomic takes as long as a step of a fast matmul, so it reserves a run of slots. The first active lane of a
    // warp records for all, and keeps its place in its run in a word that no other running thread uses.
    __device__ __forceinline__ TimedZone() {
        unsigned own_lane, warp_place;
        asm("mov.u32 %0, %%laneid;" : "=r"(own_lane));
        asm("mov.u32 %0, %%warpid;" : "=r"(warp_place));
        asm("mov.u32 %0, %%smid;" : "=r"(zone_place));
        zone_place %= most_multiprocessors;
        if (!(__activemask() & ((1u << own_lane) - 1))) {
            unsigned& own_next = next_slots[zone_place][own_lane][warp_place % most_warps];
            zone_slot = own_next;
            if (zone_slot % slots_in_run == 0) zone_slot = atomicInc(&runs_reserved[zone_place], ~1u) * slots_in_run;
            own_next = zone_slot + 1;
        }
        asm volatile("mov.u32 %0, %%clock;" : "=r"(zone_start) : : "memory");
    }

    __device__ __forceinline__ ~TimedZone() {
        unsigned zone_stop;
        asm volatile("mov.u32 %0, %%clock;" : "=r"(zone_stop) : : "memory");
        if (zone_slot >= WORKBENCH_ZONES_KEPT) return;
        const unsigned this_warp = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32;
        const unsigned this_block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
        zone_records[zone_place][zone_slot] = {zone_start, zone_stop - zone_start, name_hash << 5 | this_warp, this_block};
        if (!(zone_slot & (zone_slot - 1))) {
            ulonglong2 both_clocks;
            asm volatile("mov.u64 %0, %%globaltimer; mov.u64 %1, %%clock64;" : "=l"(both_clocks.x), "=l"(both_clocks.y));
            clock_readings[zone_place][zone_slot > 0] = both_clocks;
        }
    }
};
#else
template <unsigned name_hash> struct TimedZone {};
#endif

}  // namespace workbench_timeline

#define WORKBENCH_JOINED(left, right) left##right
#define WORKBENCH_ZONE_VARIABLE(number) WORKBENCH_JOINED(workbench_zone_, number)
#define WB_ZONE(zone_name) \
    [[maybe_unused]] ::workbench_timeline::TimedZone<::workbench_timeline::hash_of_name(zone_name)> WORKBENCH_ZONE_VARIABLE(__COUNTER__)
