// mma on floats, with the arithmetic of an H100.
//
// Its tensor cores add a row of exact products to the accumulator in one step. Each term is cut to 25 bits below the
// largest exponent among them. The sum is cut to single precision, or rounded to half precision.
#pragma once

#include "arithmetic/small_floats.h"
#include "matrices/fragments.h"

namespace wb::matrices {

constexpr int kept_bits = 25, most_terms = 16;
constexpr s32 exponent_of_zero = -1024;

// A column of numbers, each as significand * 2^exponent. A subnormal one is not normalized.
struct Column {
    alignas(64) f32 values[most_rows], significands[most_rows];
    alignas(64) s32 exponents[most_rows];

    // Returns whether all are finite.
    bool split(s32 lowest_exponent) {
        s32 highest = 0;
        WB_EACH_ROW(row) {
            const s32 stored = bit_cast<u32>(values[row]) >> 23 & 0xff;
            const s32 exponent = stored - 127 > lowest_exponent ? stored - 127 : lowest_exponent;
            const f32 normal = bit_cast<f32>((bit_cast<u32>(values[row]) & 0x807fffff) | 0x3f800000);
            const f32 subnormal = values[row] * bit_cast<f32>((127 - lowest_exponent) << 23);
            significands[row] = stored - 127 >= lowest_exponent ? normal : subnormal;
            exponents[row] = values[row] == 0 ? exponent_of_zero : exponent;
            highest = stored > highest ? stored : highest;
        }
        return highest != 0xff;
    }
};

// Gives each row's element at that position within its word.
inline void widen(Type type, const u32* words, int position, f32* values) {
    switch (type) {
        case Type::f16:
            WB_EACH_ROW(row) values[row] = small::widen<small::F16>(words[row] >> 16 * position);
            break;
        case Type::e4m3:
            WB_EACH_ROW(row) values[row] = small::widen<small::E4M3>(words[row] >> 8 * position);
            break;
        case Type::e5m2:
            WB_EACH_ROW(row) values[row] = small::widen<small::E5M2>(words[row] >> 8 * position);
            break;
        case Type::bf16:
            WB_EACH_ROW(row) values[row] = bit_cast<f32>(words[row] >> 16 * position << 16);
            break;
        case Type::tf32:
            WB_EACH_ROW(row) values[row] = bit_cast<f32>(words[row] & 0xffffe000);
            break;
        default:
            WB_EACH_ROW(row) values[row] = bit_cast<f32>(words[row]);
    }
}

// Eight-bit floats are first made halves.
inline s32 lowest_exponent(Type type) {
    return type == Type::bf16 || type == Type::tf32 || type == Type::f32 ? -126 : -14;
}

// The columns of a factor that go into one step: those at `count` positions of each word, from `first` on.
struct Terms {
    Column columns[most_terms];
    int count = 0;
    bool all_finite = true;

    Terms(const Factor<u32>& factor, Type type, int words, int first, int positions) {
        for (int word = 0; word < words; ++word) {
            for (int position = first; position < first + positions; ++position) {
                widen(type, factor.words[word], position, columns[count].values);
                all_finite &= columns[count++].split(lowest_exponent(type));
            }
        }
    }
};

WB_INLINE s32 aligned(f32 significand, s32 exponent, s32 top) {
    const s32 shift = exponent - top + kept_bits;
    return static_cast<s32>(significand * bit_cast<f32>(((shift > -3 ? shift : -3) + 127) << 23));
}

WB_INLINE f32 toward_zero(f64 value) {
    const f32 nearest = static_cast<f32>(value);
    const f64 size = __builtin_fabs(value);
    return bit_cast<f32>(bit_cast<u32>(nearest) - ((__builtin_fabsf(nearest) > size) & (size < 0x1p128)));
}

// Adds one step's products to a column of sums, whose type is f16 or f32.
inline void accumulate(const Terms& a, const Terms& b, int column, Type type, Column& sums) {
    const bool all_finite = sums.split(lowest_exponent(type)) & a.all_finite & b.all_finite;
    const s32 lowest_top = type == Type::f16 ? -21 : -133;
    alignas(64) s32 top[most_rows], total[most_rows] = {};
    WB_EACH_ROW(row) top[row] = sums.exponents[row] > lowest_top ? sums.exponents[row] : lowest_top;
    for (int k = 0; k < a.count; ++k) {
        WB_EACH_ROW(row) {
            const s32 exponent = a.columns[k].exponents[row] + b.columns[k].exponents[column];
            top[row] = exponent > top[row] ? exponent : top[row];
        }
    }
    for (int k = 0; k < a.count; ++k) {
        const Column &left = a.columns[k], &right = b.columns[k];
        WB_EACH_ROW(row)
        total[row] += aligned(left.significands[row] * right.significands[column],
                              left.exponents[row] + right.exponents[column], top[row]);
    }
    alignas(64) f64 exact[most_rows];
    WB_EACH_ROW(row) {
        const f64 unit = bit_cast<f64>(static_cast<u64>(top[row] - kept_bits + 1023) << 52);
        exact[row] =
            (static_cast<f64>(total[row]) + aligned(sums.significands[row], sums.exponents[row], top[row])) * unit;
    }
    for (int row = 0; !all_finite && row < most_rows; ++row) {
        f64 plain = sums.values[row];
        for (int k = 0; k < a.count; ++k) plain += f64{a.columns[k].values[row]} * b.columns[k].values[column];
        if (!__builtin_isfinite(plain)) exact[row] = plain;
    }
    if (type == Type::f16) {
        WB_EACH_ROW(row) sums.values[row] = small::widen<small::F16>(small::narrow<small::F16>(exact[row])) + 0.0f;
    } else {
        WB_EACH_ROW(row) sums.values[row] = toward_zero(exact[row]) + 0.0f;
    }
}

WB_INLINE u32 bits_as(Type type, f32 value) {
    value = real::with_gpu_nan(value);
    return type == Type::f16 ? small::narrow<small::F16>(value) : bit_cast<u32>(value);
}

inline void float_product(Warp& warp, const Instruction& in) {
    require_whole_warp(warp, in);
    const Product product{in};
    const Factor<u32> a(warp, product.a_registers(), product.row_tiles(), product.word_tiles());
    const Factor<u32> b(warp, product.b_registers(), 1, product.word_tiles());
    Accumulator<u32> accumulator(warp, product);
    const Type sum_type = product.c() == product.d() ? product.c() : Type::f32;
    // Eight-bit floats take two steps that start from zero, and C is added last.
    const bool has_bytes = product.a() == Type::e4m3 || product.a() == Type::e5m2;
    const int positions = product.a() == Type::tf32 ? 1 : 2;

    Column sums[columns];
    for (int column = 0; column < columns; ++column) {
        if (has_bytes)
            sums[column] = {};
        else
            widen(product.c(), accumulator.cells[column], 0, sums[column].values);
    }
    for (int first = 0; first < (has_bytes ? 4 : positions); first += positions) {
        const Terms left(a, product.a(), product.words(), first, positions),
            right(b, product.b(), product.words(), first, positions);
        for (int column = 0; column < columns; ++column) accumulate(left, right, column, sum_type, sums[column]);
    }
    for (int column = 0; column < columns; ++column) {
        f32* values = sums[column].values;
        if (has_bytes) {
            alignas(64) f32 c[most_rows];
            widen(product.c(), accumulator.cells[column], 0, c);
            WB_EACH_ROW(row) values[row] += c[row];
        }
        if (product.d() == Type::f16) {
            WB_EACH_ROW(row) accumulator.cells[column][row] = bits_as(Type::f16, values[row]);
        } else {
            WB_EACH_ROW(row) accumulator.cells[column][row] = bits_as(Type::f32, values[row]);
        }
    }
    accumulator.write(warp, product);
}

// Volta's m8n8k4 on halves: four products at once, each in lanes n..n+3 and n+16..n+19. Later GPUs use plain
// arithmetic for it. The variant's bit 0 says that A is by columns, and bit 1 that B is by rows.
inline void quad_pair_product(Warp& warp, const Instruction& in) {
    require_whole_warp(warp, in);
    const Product product{in};
    const Operand *a = product.a_registers(), *b = a + 2, *c = b + 2;
    const auto element = [&](const Operand* registers, Type type, int lane, int index) {
        if (type == Type::f32) return warp.read<f32>(registers[index])[lane];
        return small::widen<small::F16>(warp.read<u32>(registers[index / 2])[lane] >> index % 2 * 16);
    };
    u32 results[8][lane_count] = {};
    for (int lane = 0; lane < lane_count; ++lane) {
        const auto holder = [=](int line, int member) { return (lane & 12) + line / 4 * 16 + member; };
        const auto factor = [&](const Operand* registers, bool across_lanes, int line, int k) {
            return element(registers, Type::f16, holder(line, across_lanes ? k : line % 4),
                           across_lanes ? line % 4 : k);
        };
        const bool halves = product.d() == Type::f16;
        for (int index = 0; index < 8; ++index) {
            const int row = lane / 16 * 4 + (halves ? lane % 4 : (lane & 1) + (index & 2));
            const int column = halves ? index : (index & 5) + (lane & 2);
            f32 sum = halves ? -0.0f : 0.0f;
            for (int k = 0; k < 4; ++k)
                sum += factor(a, product.variant() & 1, row, k) * factor(b, product.variant() & 2, column, k);
            sum += product.c() == Type::f16 ? element(c, Type::f16, holder(row, row % 4), column)
                                            : element(c, Type::f32, lane, index);
            results[index >> halves][lane] |= bits_as(product.d(), sum) << (halves ? index % 2 * 16 : 0);
        }
    }
    for (int index = 0; index < in.output_count; ++index) warp.write(in[index], results[index]);
}

inline void fused_chains(Warp& warp, const Instruction& in) {
    const Product product{in};
    const Factor<u64> a(warp, product.a_registers(), product.row_tiles(), product.word_tiles());
    const Factor<u64> b(warp, product.b_registers(), 1, product.word_tiles());
    Accumulator<u64> sums(warp, product);
    for (int column = 0; column < columns; ++column) {
        for (int k = 0; k < product.words(); ++k) {
            const f64 right = bit_cast<f64>(b.words[k][column]);
            u64* cells = sums.cells[column];
            WB_EACH_ROW(row)
            cells[row] = bit_cast<u64>(
                real::multiply_add<f64, false>(bit_cast<f64>(a.words[k][row]), right, bit_cast<f64>(cells[row])));
        }
    }
    sums.write(warp, product);
}

// The variant is the rounding mode.
inline void double_product(Warp& warp, const Instruction& in) {
    require_whole_warp(warp, in);
    real::run_rounded(fused_chains, static_cast<Rounding>(Product{in}.variant()), warp, in);
}

}  // namespace wb::matrices
