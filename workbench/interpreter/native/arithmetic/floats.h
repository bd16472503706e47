// Single and double precision arithmetic for one lane, with the NaNs that a GPU gives.
#pragma once

#include <cfenv>

#include "arithmetic/lanewise.h"

namespace wb::real {

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, u32, u64>;

template <class T>
constexpr Bits<T> sign_bit = Bits<T>{1} << (8 * sizeof(T) - 1);

template <class T>
Bits<T> bits(T a) {
    return bit_cast<Bits<T>>(a);
}
template <class T>
bool is_nan(T a) {
    return a != a;
}
template <class T>
T magnitude(T a) {
    return bit_cast<T>(bits(a) & ~sign_bit<T>);
}
template <class T>
T sign_of(T a) {
    return bit_cast<T>(bits(a) & sign_bit<T>);
}
template <class T>
T copy_sign(T from, T to) {
    return bit_cast<T>(bits(sign_of(from)) | bits(magnitude(to)));
}
template <class T>
T negate_if(bool negate, T a) {
    return bit_cast<T>(bits(a) ^ negate * sign_bit<T>);
}
inline f64 quiet(f64 nan) { return bit_cast<f64>(bits(nan) | u64{1} << 51); }
inline f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
inline f64 fused(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
inline f32 root(f32 a) { return __builtin_sqrtf(a); }
inline f64 root(f64 a) { return __builtin_sqrt(a); }

// Makes a subnormal number a zero of the same sign.
template <bool ftz = true, class T>
T flush(T a) {
    if constexpr (ftz)
        return magnitude(a) < (sizeof(T) == 4 ? T{0x1p-126} : static_cast<T>(0x1p-1022)) ? sign_of(a) : a;
    return a;
}

// A GPU rounds a result to 24 bits before it flushes, so a few that IEEE 754 rounds up to the smallest normal number
// become zero. `doubled` is the same operation scaled by two, which keeps those 24 bits.
template <bool ftz, class T>
T flush_result(T result, T doubled) {
    if (ftz) return ((magnitude(result) <= 0x1p-126f) & (magnitude(doubled) < 0x1p-125f)) ? sign_of(result) : result;
    return result;
}

// Single precision has one NaN for every result.
template <class... Operands>
f32 with_gpu_nan(f32 result, Operands...) {
    return is_nan(result) ? bit_cast<f32>(0x7FFFFFFF) : result;
}

// Double precision passes on the last of these operands that is a NaN.
template <class... Operands>
f64 with_gpu_nan(f64 result, Operands... operands) {
    f64 nan = bit_cast<f64>(0xFFF8000000000000);
    ((nan = is_nan(operands) ? operands : nan), ...);
    return is_nan(result) ? quiet(nan) : result;
}

template <class T, bool ftz>
T add(T a, T b) {
    return with_gpu_nan(flush<ftz>(flush<ftz>(a) + flush<ftz>(b)), a, b);
}

template <class T, bool ftz>
T subtract(T a, T b) {
    return with_gpu_nan(flush<ftz>(flush<ftz>(a) - flush<ftz>(b)), a, b);
}

template <class T, bool ftz>
T multiply(T a, T b) {
    a = flush<ftz>(a), b = flush<ftz>(b);
    return with_gpu_nan(flush_result<ftz>(a * b, (a + a) * b), a, b);
}

template <bool ftz, class T>
T flushing_fused(T a, T b, T c) {
    a = flush<ftz>(a), b = flush<ftz>(b), c = flush<ftz>(c);
    return flush_result<ftz>(fused(a, b, c), fused(a + a, b, c + c));
}

template <class T, bool ftz>
T multiply_add(T a, T b, T c) {
    return with_gpu_nan(flushing_fused<ftz>(a, b, c), a, c, b);
}

// What ptxas makes of a product and a difference.
template <class T, bool ftz>
T multiply_subtract(T a, T b, T c, Flags flags) {
    const T factor = negate_if(flags.negates_product(), a), addend = negate_if(flags.negates_addend(), c);
    return with_gpu_nan(flushing_fused<ftz>(factor, b, addend), a, c, b);
}

template <class T, bool ftz>
T divide(T a, T b) {
    a = flush<ftz>(a), b = flush<ftz>(b);
    return with_gpu_nan(flush_result<ftz>(a / b, (a + a) / b), b, a);
}

template <class T, bool ftz>
T square_root(T a) {
    return with_gpu_nan(root(flush<ftz>(a)), a);
}

template <class T, bool ftz>
T absolute(T a) {
    return with_gpu_nan(magnitude(flush<ftz>(a)), a);
}

template <class T, bool ftz>
T negative(T a) {
    return with_gpu_nan(-flush<ftz>(a), a);
}

// The smaller or the larger, with -0 below +0. A NaN loses to a number.
template <class T, bool larger>
T extreme(T a, T b) {
    const T zeros = bit_cast<T>(larger ? bits(a) & bits(b) : bits(a) | bits(b));
    const T winner = a == b ? zeros : ((larger ? a > b : a < b) | is_nan(b)) ? a : b;
    return with_gpu_nan(winner, a, b);
}

template <class T, bool ftz>
T minimum(T a, T b) {
    return extreme<T, false>(flush<ftz>(a), flush<ftz>(b));
}

template <class T, bool ftz>
T maximum(T a, T b) {
    return extreme<T, true>(flush<ftz>(a), flush<ftz>(b));
}

// min and max, with .ftz, .NaN and .xorsign.abs.
template <bool larger>
f32 modified_extreme(f32 a, f32 b, Flags flags) {
    a = flags.flushes() ? flush(a) : a, b = flags.flushes() ? flush(b) : b;
    const f32 sign = bit_cast<f32>(bits(a) ^ bits(b));
    const f32 of_magnitudes = copy_sign(sign, extreme<f32, larger>(magnitude(a), magnitude(b)));
    const f32 result = flags.xors_signs() ? of_magnitudes : extreme<f32, larger>(a, b);
    return with_gpu_nan((flags.propagates_nan() & (is_nan(a) | is_nan(b))) ? a + b : result);
}

// Clamps to [+0, 1]. A NaN becomes +0.
template <class T>
T saturate(T a) {
    return a > 0 ? (a < 1 ? a : 1) : 0;
}

// Runs a handler in a rounding mode. The call goes through a volatile pointer, because g++ would move inlined
// arithmetic across fesetround.
WB_INLINE void run_rounded(Handler handler, Rounding rounding, Warp& warp, const Instruction& in) {
    static constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    const Handler volatile opaque = handler;
    std::fesetround(modes[static_cast<int>(rounding)]);
    opaque(warp, in);
    std::fesetround(FE_TONEAREST);
}

template <Handler handler>
void directed(Warp& warp, const Instruction& in) {
    run_rounded(handler, Flags{in.flags}.rounding(), warp, in);
}

// Registers NAME, which rounds to nearest, and NAME.directed.
template <auto function>
void add_rounded(Registry& registry, const char* operation, const char* type) {
    registry.add({operation, type}, lanewise<function>);
    registry.add({operation, type, "directed"}, directed<lanewise<function>>);
}

}  // namespace wb::real
