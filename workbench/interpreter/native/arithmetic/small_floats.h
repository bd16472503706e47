// The float formats of fewer than 32 bits. Values are held as their bits, and converted with integer arithmetic.
#pragma once

#include "arithmetic/floats.h"

namespace wb::small {

// `specials` is how many magnitudes at the top of the range are not finite.
template <int exponent, int fraction, u32 specials = 1u << fraction>
struct Format {
    static constexpr int fraction_bits = fraction, bias = (1 << (exponent - 1)) - 1;
    static constexpr u32 sign = 1u << (exponent + fraction), nan = sign - 1, largest = nan - specials;
    static constexpr bool has_infinity = specials == 1u << fraction;
    static constexpr u32 infinity = has_infinity ? largest + 1 : largest;
};

using F16 = Format<5, 10>;
using BF16 = Format<8, 7>;
using TF32 = Format<8, 10>;
using E5M2 = Format<5, 2>;
using E4M3 = Format<4, 3, 1>;
using E3M2 = Format<3, 2, 0>;
using E2M3 = Format<2, 3, 0>;
using E2M1 = Format<2, 1, 0>;

// The exact value. A NaN keeps its sign and payload.
template <class From>
f32 widen(u32 a) {
    const u32 size = a & From::nan, moved = size << (23 - From::fraction_bits);
    const f32 scale = bit_cast<f32>(u32{254 - From::bias} << 23);
    const u32 number = size > From::largest ? moved | 0x7F800000 : real::bits(bit_cast<f32>(moved) * scale);
    return bit_cast<f32>(number | (a & From::sign) * (real::sign_bit<f32> / From::sign));
}

// Rounds once. Overflow gives infinity where the mode and the format allow it, unless the result must stay finite.
// A NaN is made quiet, and keeps its sign and the top of its payload.
template <class To, class From>
u32 narrow(From value, Rounding rounding = Rounding::nearest_even, bool stay_finite = false) {
    using Bits = real::Bits<From>;
    using Signed = std::make_signed_t<Bits>;
    constexpr Signed fraction_bits = sizeof(From) == 4 ? 23 : 52, bias = sizeof(From) == 4 ? 127 : 1023;
    constexpr Signed lowest_normal = bias - To::bias + 1;  // the target's, as an exponent of the source
    const Signed negative = static_cast<Signed>(real::bits(value)) >> (8 * sizeof(From) - 1);  // all ones, or none
    const Signed size = real::bits(real::magnitude(value)), stored = size >> fraction_bits;
    const Signed exponent = stored > 1 ? stored : 1, significand = size - ((exponent - 1) << fraction_bits);
    const Signed target = exponent > lowest_normal ? exponent : lowest_normal;
    const Signed excess = fraction_bits - To::fraction_bits + target - exponent;
    const Signed dropped = excess < fraction_bits + 2 ? excess : fraction_bits + 2;

    const Signed rest = (Signed{1} << dropped) - 1;
    const Signed even = -Signed{rounding == Rounding::nearest_even};
    const Signed outward =
        (-Signed{rounding == Rounding::down} & negative) | (-Signed{rounding == Rounding::up} & ~negative);
    const Signed push = (even & ((rest >> 1) + (significand >> dropped & 1))) | (outward & rest);
    const Signed rounded = ((significand + push) >> dropped) + ((target - lowest_normal) << To::fraction_bits);

    const Signed unbounded = even | outward | -Signed{stored == 2 * bias + 1};
    const Signed limit = To::largest + (unbounded & (To::infinity - To::largest) & (Signed{stay_finite} - 1));
    const Signed nan = (size >> (fraction_bits - To::fraction_bits) & To::nan) | 1 << (To::fraction_bits - 1);
    return static_cast<u32>((real::is_nan(value) ? nan : rounded < limit ? rounded : limit) | (negative & To::sign));
}

// cvt.rna.tf32, which ptxas makes of integer instructions that leave a NaN's payload alone.
inline u32 round_away_to_tf32(f32 a, Flags flags) {
    const auto finite = [](u32 bits) { return (bits & 0x7F800000) != 0x7F800000; };
    const u32 rounded = (real::bits(a) + (finite(real::bits(a)) ? 0x1000 : 0)) & ~0x1FFFu;
    return flags.stays_finite() && !finite(rounded) ? rounded - 0x2000 : rounded;
}

// ue8m0 is an exponent alone: the powers of two from 2^-127 to 2^127, and a NaN.
inline f32 widen_exponent(u32 a) {
    a &= 0xFF;
    return bit_cast<f32>(a == 0 ? 1u << 22 : a == 0xFF ? 0x7FFFFFFF : a << 23);
}

inline u32 narrow_to_exponent(f32 a, Flags flags) {
    const u32 size = real::bits(real::magnitude(a));
    const u32 exponent = (size + (flags.rounding() == Rounding::up && size > 1u << 22 ? 0x7FFFFF : 0)) >> 23;
    return real::is_nan(a) ? 0xFF : exponent == 0xFF && flags.stays_finite() ? 0xFE : exponent;
}

template <class Of>
u32 flush(u32 a) {
    return (a & Of::nan) >> Of::fraction_bits ? a : a & Of::sign;
}

// Applies a single precision operation. That has over twice the digits of these formats, so rounding twice is harmless.
template <class Of, f32 (*operation)(f32, f32)>
u16 in_single_precision(u16 a, u16 b) {
    return narrow<Of>(operation(widen<Of>(a), widen<Of>(b)));
}

template <class Of>
constexpr auto add = in_single_precision<Of, real::add<f32, false>>;
template <class Of>
constexpr auto minimum = in_single_precision<Of, real::minimum<f32, false>>;
template <class Of>
constexpr auto maximum = in_single_precision<Of, real::maximum<f32, false>>;

}  // namespace wb::small
