// Comes before a source whose zones are timed. Its names are long, because the user's -D options apply to it too.
namespace workbench_timeline {

constexpr unsigned most_multiprocessors = 256, longest_run = 64;
__device__ unsigned slots_reserved[most_multiprocessors];
// Each has the low word of the clock at its start, its cycles, its name's hash above its warp, and its block.
__device__ uint4 zone_records[most_multiprocessors][WORKBENCH_ZONES_KEPT];
// Nanoseconds beside cycles, early and late, since each multiprocessor has a clock of its own.
__device__ ulonglong2 clock_readings[most_multiprocessors][2];
__device__ unsigned visits_dropped[most_multiprocessors];

constexpr __host__ __device__ unsigned hash_of_name(const char* zone_name, unsigned hash_so_far = 2166136261u) {
    return *zone_name ? hash_of_name(zone_name + 1, (hash_so_far ^ (unsigned char)*zone_name) * 16777619u) : hash_so_far;
}

#ifdef __CUDA_ARCH__
// registers.py moves these declarations to the top of the function. Where it cannot, each visit starts from zeros.
#define WORKBENCH_ZONE_REGISTER(name, use) \
    "{ .reg .b32 workbench_zone_register_" name "; mov.b32 workbench_zone_register_" name ", 0; mov.b32 " use "; }"
#define WORKBENCH_ZONE_RECALL(name, value) \
    asm volatile(WORKBENCH_ZONE_REGISTER(name, "%0, workbench_zone_register_" name) : "=r"(value))
#define WORKBENCH_ZONE_KEEP(name, value) \
    asm volatile(WORKBENCH_ZONE_REGISTER(name, "workbench_zone_register_" name ", %0") : : "r"(value))

// An atomic takes as long as a step of a fast matmul, so a thread reserves its slots in ever longer runs.
__device__ __forceinline__ unsigned reserve_run(unsigned zone_place) {
    unsigned run_length;
    WORKBENCH_ZONE_RECALL("length", run_length);
    run_length = run_length ? min(4 * run_length, longest_run) : 1;
    const unsigned run_start = atomicAdd(&slots_reserved[zone_place], run_length);
    WORKBENCH_ZONE_KEEP("length", run_length);
    WORKBENCH_ZONE_KEEP("end", min(run_start + run_length, WORKBENCH_ZONES_KEPT));
    ulonglong2 both_clocks;
    asm volatile("mov.u64 %0, %%globaltimer; mov.u64 %1, %%clock64;" : "=l"(both_clocks.x), "=l"(both_clocks.y));
    clock_readings[zone_place][run_start > 0] = both_clocks;
    return run_start;
}

template <unsigned name_hash> struct TimedZone {
    unsigned zone_start;

    __device__ __forceinline__ TimedZone() { asm volatile("mov.u32 %0, %%clock;" : "=r"(zone_start) : : "memory"); }

    // The first active lane of a warp records the visit.
    __device__ __forceinline__ ~TimedZone() {
        unsigned zone_stop, lanes_below, zone_place, zone_slot, run_end;
        asm volatile("mov.u32 %0, %%clock;" : "=r"(zone_stop) : : "memory");
        asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes_below));
        asm("mov.u32 %0, %%smid;" : "=r"(zone_place));
        zone_place %= most_multiprocessors;
        WORKBENCH_ZONE_RECALL("next", zone_slot);
        WORKBENCH_ZONE_RECALL("end", run_end);
        const bool is_recorder = !(__activemask() & lanes_below);
        if (__builtin_expect(is_recorder && zone_slot >= run_end, 0)) {
            if (zone_slot < WORKBENCH_ZONES_KEPT) zone_slot = reserve_run(zone_place);
            if (zone_slot >= WORKBENCH_ZONES_KEPT) atomicInc(&visits_dropped[zone_place], ~1u);
        }
        WORKBENCH_ZONE_KEEP("next", zone_slot + is_recorder);
        const unsigned this_warp = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32;
        const unsigned this_block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
        const uint4 this_visit = {zone_start, zone_stop - zone_start, name_hash << 5 | this_warp, this_block};
        if (is_recorder & (zone_slot < WORKBENCH_ZONES_KEPT)) zone_records[zone_place][zone_slot] = this_visit;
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
