// atom and red on 16-bit floats, on vectors and on 128 bits. The core has the common ones.
#include "arithmetic/small_floats.h"
#include "include/family.h"

namespace {

using namespace wb;

// Runs `update(bytes, lane)` for each lane in order, and then orders the lanes as the core's atomics do.
template <class Update>
void each_in_turn(Warp& warp, const Instruction& in, u32 size, Update update) {
    const Row<u64> addresses = warp.read<u64>(in[in.output_count]);
    bool has_changed = false;
    for (const int lane : LanesOf(warp.active)) {
        std::byte* bytes = warp.access(in, lane, addresses[lane], size, size, Access::atomic);
        std::byte old[32];
        __builtin_memcpy(old, bytes, size);
        update(bytes, lane);
        has_changed |= __builtin_memcmp(old, bytes, size) != 0;
    }
    has_changed ? warp.progress() : warp.poll();
    const Moment moment = warp.release(warp.active);
    if (in.output_count) warp.acquire(warp.active, moment);
}

template <class T, T (*combine)(T, T)>
void reduce(Warp& warp, const Instruction& in) {
    const int first_value = in.output_count + 1, count = in.operand_count - first_value;
    T olds[8][lane_count] = {};
    each_in_turn(warp, in, count * sizeof(T), [&](std::byte* bytes, int lane) {
        for (int element = 0; element < count; ++element, bytes += sizeof(T)) {
            __builtin_memcpy(&olds[element][lane], bytes, sizeof(T));
            const T result = combine(olds[element][lane], warp.read<T>(in[first_value + element])[lane]);
            __builtin_memcpy(bytes, &result, sizeof(T));
        }
    });
    for (int element = 0; element < in.output_count; ++element) warp.write<T>(in[element], olds[element]);
}

template <u16 (*combine)(u16, u16)>
u32 on_pairs(u32 a, u32 b) {
    return combine(a, b) | u32{combine(a >> 16, b >> 16)} << 16;
}

template <bool compares>
void exchange(Warp& warp, const Instruction& in) {
    const auto halves = [&](Operand operand, int lane, u64* value) {
        value[0] = warp.read<u64>(operand)[lane];
        value[1] = warp.read<u64>(upper_half(operand))[lane];
    };
    u64 olds[2][lane_count] = {};
    each_in_turn(warp, in, 16, [&](std::byte* bytes, int lane) {
        u64 old[2], expected[2], value[2];
        __builtin_memcpy(old, bytes, 16);
        halves(in[2], lane, expected);
        halves(in[2 + compares], lane, value);
        if (!compares || (old[0] == expected[0] && old[1] == expected[1])) __builtin_memcpy(bytes, value, 16);
        olds[0][lane] = old[0];
        olds[1][lane] = old[1];
    });
    warp.write<u64>(in[0], olds[0]);
    warp.write<u64>(upper_half(in[0]), olds[1]);
}

template <u16 (*combine)(u16, u16)>
void add_both(Registry& registry, const char* operation, const char* single, const char* pair) {
    registry.add({operation, single}, reduce<u16, combine>);
    registry.add({operation, pair}, reduce<u32, on_pairs<combine>>);
}

template <class Of>
void add_format(Registry& registry, const char* single, const char* pair) {
    add_both<small::add<Of>>(registry, "add", single, pair);
    add_both<small::minimum<Of>>(registry, "min", single, pair);
    add_both<small::maximum<Of>>(registry, "max", single, pair);
}

}  // namespace

WB_FAMILY(registry) {
    add_format<small::F16>(registry, "f16", "f16x2");
    add_format<small::BF16>(registry, "bf16", "bf16x2");
    registry.add("add.f32", reduce<f32, real::add<f32, true>>);
    registry.add("exch.b128", exchange<false>);
    registry.add("cas.b128", exchange<true>);
}
