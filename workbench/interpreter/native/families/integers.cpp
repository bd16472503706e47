// The rarer integer instructions: bit fields, carry chains, packed halves, dot products and video instructions.

#include "arithmetic/bits.h"
#include "arithmetic/video.h"

using namespace wb;
using namespace wb::integer;

namespace {

// The outputs are the sum and the carry. The inputs are two addends, and a carry of 0 or 1.
template <class T>
void add_with_carry(Warp& warp, const Instruction& in) {
    const auto a = warp.read<T>(in[2]), b = warp.read<T>(in[3]);
    const auto carry = warp.read<u32>(in[4]);
    T sums[lane_count];
    u32 carries[lane_count];
    WB_EACH_LANE(lane) {
        const T partial = a[lane] + b[lane];
        sums[lane] = partial + carry[lane];
        carries[lane] = (partial < a[lane]) | (sums[lane] < partial);
    }
    warp.write(in[0], sums);
    warp.write(in[1], carries);
}

template <class T>
void add_unsigned(Registry& registry, const char* width) {
    registry.add({"popc", width}, lanewise<count_ones<T>>);
    registry.add({"clz", width}, lanewise<leading_zeros<T>>);
    registry.add({"brev", width}, lanewise<reverse<T>>);
    registry.add({"bfi", width}, lanewise<insert_field<T>>);
    registry.add({"addc", width}, add_with_carry<T>);
}

template <class T>
void add_typed(Registry& registry, const char* type) {
    registry.add({"bfe", type}, lanewise<extract_field<T>>);
    registry.add({"bfind", type}, lanewise<find_highest<T, false>>);
    registry.add({"bfind.shiftamt", type}, lanewise<find_highest<T, true>>);
}

template <class Half, Half (*operation)(Half, Half)>
u32 on_both_halves(u32 a, u32 b) {
    return pack<u16>(operation(a, b), operation(a >> 16, b >> 16));
}

template <class T>
void add_packed(Registry& registry, const char* type) {
    registry.add({"add", type}, lanewise<on_both_halves<T, add<T>>>);
    registry.add({"min", type}, lanewise<on_both_halves<T, minimum<T>>>);
    registry.add({"max", type}, lanewise<on_both_halves<T, maximum<T>>>);
}

}  // namespace

WB_FAMILY(registry) {
    add_unsigned<u32>(registry, "32");
    add_unsigned<u64>(registry, "64");
    add_typed<u32>(registry, "u32");
    add_typed<s32>(registry, "s32");
    add_typed<u64>(registry, "u64");
    add_typed<s64>(registry, "s64");
    add_packed<u16>(registry, "u16x2");
    add_packed<s16>(registry, "s16x2");
    registry.add("bmsk", lanewise<bit_mask>);
    registry.add("fns", lanewise<find_nth_set>);
    registry.add("prmt", lanewise<permute>);
    registry.add("selector", lanewise<choose_selector>);
    registry.add("lop3", lanewise<look_up>);
    registry.add("dp2a", lanewise<video::dot_product<2>>);
    registry.add("dp4a", lanewise<video::dot_product<4>>);
    registry.add("video.1", lanewise<video::each_part<1>>);
    registry.add("video.2", lanewise<video::each_part<2>>);
    registry.add("video.4", lanewise<video::each_part<4>>);
}
