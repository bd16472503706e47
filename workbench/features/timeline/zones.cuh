// Comes before a source whose zones are timed. Its names are long, because the user's -D options apply to it too.
namespace workbench_timeline {

constexpr unsigned most_multiprocessors = 256, first_run = 4, longest_run = 64, is_full = ~0u;
__device__ unsigned slots_reserved[most_multiprocessors];
// A thread reserves a run of these at a time. The first has 1, 0, its warp and its block. Each of the rest is a visit:
// the low word of the clock at its start, its cycles, its name's hash, and the cycles of recording the one before it.
__device__ uint4 zone_records[most_multiprocessors][WORKBENCH_ZONES_KEPT];
// Nanoseconds beside cycles, early and late, since each multiprocessor has a clock of its own.
__device__ ulonglong2 clock_readings[most_multiprocessors][2];
__device__ unsigned visits_dropped[most_multiprocessors];
__device__ uint4 dropped_record;

constexpr __host__ __device__ unsigned hash_of_name(const char* zone_name, unsigned hash_so_far = 2166136261u) {
    return *zone_name ? hash_of_name(zone_name + 1, (hash_so_far ^ (unsigned char)*zone_name) * 16777619u) : hash_so_far;
}

#ifdef __CUDA_ARCH__
// A thread's state: its next slot and how many follow it, the length of its last run, and the time of its last record.
// registers.py moves these declarations to the top of the function. Where it cannot, each visit starts from zeros.
#define WORKBENCH_ZONE_REGISTER(bits, name) ".reg .b" #bits " wb_zone_" #name "; mov.b" #bits " wb_zone_" #name ", 0; "
#define WORKBENCH_ZONE_STATE \
    WORKBENCH_ZONE_REGISTER(64, next) WORKBENCH_ZONE_REGISTER(32, left) WORKBENCH_ZONE_REGISTER(32, length) \
    WORKBENCH_ZONE_REGISTER(32, cost)

struct ZoneState {
    uint4* next_slot;
    unsigned slots_left, run_length, last_cost;

    __device__ __forceinline__ ZoneState() {
        asm volatile("{ " WORKBENCH_ZONE_STATE "mov.b64 %0, wb_zone_next; mov.b32 %1, wb_zone_left;"
                     "mov.b32 %2, wb_zone_length; mov.b32 %3, wb_zone_cost; }"
                     : "=l"(next_slot), "=r"(slots_left), "=r"(run_length), "=r"(last_cost));
    }

    __device__ __forceinline__ ~ZoneState() {
        asm volatile("{ " WORKBENCH_ZONE_STATE "mov.b64 wb_zone_next, %0; mov.b32 wb_zone_left, %1;"
                     "mov.b32 wb_zone_length, %2; mov.b32 wb_zone_cost, %3; }"
                     : : "l"(next_slot), "r"(slots_left), "r"(run_length), "r"(last_cost));
    }

    // An atomic takes as long as a step of a fast matmul, so each run is longer than the last.
    __device__ __forceinline__ void reserve_run() {
        unsigned zone_place, run_start = WORKBENCH_ZONES_KEPT;
        asm volatile("mov.u32 %0, %%smid;" : "=r"(zone_place));
        zone_place %= most_multiprocessors;
        if (run_length != is_full) {
            run_length = run_length ? min(4 * run_length, longest_run) : first_run;
            run_start = atomicAdd(&slots_reserved[zone_place], run_length);
        }
        if (run_start >= WORKBENCH_ZONES_KEPT - 1) {
            atomicInc(&visits_dropped[zone_place], ~1u);
            next_slot = &dropped_record, slots_left = 1, run_length = is_full;
            return;
        }
        const unsigned this_warp = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32;
        next_slot = &zone_records[zone_place][run_start];
        *next_slot++ = make_uint4(1, 0, this_warp, blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z));
        slots_left = min(run_length, WORKBENCH_ZONES_KEPT - run_start) - 1;
        ulonglong2 both_clocks;
        asm volatile("mov.u64 %0, %%globaltimer; mov.u64 %1, %%clock64;" : "=l"(both_clocks.x), "=l"(both_clocks.y));
        clock_readings[zone_place][run_start > 0] = both_clocks;
    }
};

__device__ __forceinline__ unsigned zone_clock() {
    unsigned clock_now;
    asm volatile("mov.u32 %0, %%clock;" : "=r"(clock_now) : : "memory");
    return clock_now;
}

template <unsigned name_hash> struct TimedZone {
    const unsigned zone_start;

    __device__ __forceinline__ TimedZone() : zone_start(zone_clock()) {}

    // The first active lane of a warp records the visit.
    __device__ __forceinline__ ~TimedZone() {
        const unsigned zone_stop = zone_clock();
        unsigned lanes_below;
        asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes_below));
        const unsigned recorders_below = __activemask() & lanes_below;
        ZoneState own_state;
        if (__builtin_expect(!(recorders_below | own_state.slots_left), 0)) own_state.reserve_run();
        asm volatile("{ .reg .pred records; .reg .b64 slot; setp.eq.u32 records, %2, 0; cvta.to.global.u64 slot, %0;"
                     "@records st.global.v4.u32 [slot], {%3, %4, %5, %6};"
                     "@records add.u64 %0, %0, 16; @records sub.u32 %1, %1, 1; }"
                     : "+l"(own_state.next_slot), "+r"(own_state.slots_left)
                     : "r"(recorders_below), "r"(zone_start), "r"(zone_stop - zone_start), "r"(name_hash),
                       "r"(own_state.last_cost));
        own_state.last_cost = zone_clock() - zone_stop;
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
