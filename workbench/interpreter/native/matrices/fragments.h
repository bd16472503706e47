// How a warp's registers hold the operands of mma.
//
// Four lanes hold a row. Each register of a factor is a tile of 8 rows by 4 words, with the tiles of a column in
// consecutive registers. B is held transposed, so both factors have k along their rows.
#pragma once

#include "include/family.h"

#define WB_EACH_ROW(row) _Pragma("GCC ivdep") for (int row = 0; row < wb::matrices::most_rows; ++row)

namespace wb::matrices {

constexpr int most_rows = 16, columns = 8, most_words = 16;

// families/units/matrices.py numbers them in the same order.
enum class Type : u8 { f16, bf16, tf32, e4m3, e5m2, f32, f64, s32, s8, u8, s4, u4, b1 };

inline void require_whole_warp(Warp& warp, const Instruction& in) {
    if (warp.active != all_lanes)
        warp.fault(in, __builtin_ctz(warp.active),
                   "ran a matrix instruction with only part of a warp. All 32 lanes must take part");
}

// The flags and the operands of an mma: the registers of D, then those of A, B and C.
struct Product {
    const Instruction& in;

    Type d() const { return type(0); }
    Type a() const { return type(1); }
    Type b() const { return type(2); }
    Type c() const { return type(3); }
    int row_tiles() const { return in.flags >> 16 & 3; }
    int word_tiles() const { return in.flags >> 18 & 7; }
    int words() const { return 4 * word_tiles(); }
    u32 variant() const { return in.flags >> 24; }  // its meaning depends on the types

    const Operand* a_registers() const { return in.operands + in.output_count; }
    const Operand* b_registers() const { return a_registers() + row_tiles() * word_tiles(); }
    const Operand* c_registers() const { return b_registers() + word_tiles(); }

  private:
    Type type(int position) const { return static_cast<Type>(in.flags >> 4 * position & 15); }
};

template <class Word>
struct Factor {
    alignas(64) Word words[most_words][most_rows];

    Factor(Warp& warp, const Operand* registers, int row_tiles, int word_tiles) {
        if (row_tiles == 1) __builtin_memset(words, 0, 4 * word_tiles * sizeof words[0]);
        for (int word = 0; word < 4 * word_tiles; word += 4) {
            for (int row = 0; row < 8 * row_tiles; row += 8) {
                const Row<Word> cells = warp.read<Word>(*registers++);
                for (int group = 0; group < 8; ++group)
                    for (int member = 0; member < 4; ++member)
                        words[word + member][row + group] = cells[4 * group + member];
            }
        }
    }
};

// C or D. Each lane has two neighbouring columns of a tile: in two registers, or in the halves of one.
template <class Word>
struct Accumulator {
    alignas(64) Word cells[columns][most_rows] = {};

    Accumulator(Warp& warp, const Product& product) {
        const bool packed = product.c() == Type::f16;
        for (int part = 0; part < 2 * product.row_tiles(); ++part) {
            const Row<Word> held = warp.read<Word>(product.c_registers()[part >> packed]);
            const int shift = packed ? part % 2 * 16 : 0;
            const Word mask = packed ? 0xffff : ~Word{0};
            for (int lane = 0; lane < lane_count; ++lane)
                cells[lane % 4 * 2 + part % 2][part / 2 * 8 + lane / 4] = held[lane] >> shift & mask;
        }
    }

    void write(Warp& warp, const Product& product) const {
        for (int tile = 0; tile < product.row_tiles(); ++tile) {
            const auto at = [&](int lane, int side) { return cells[lane % 4 * 2 + side][tile * 8 + lane / 4]; };
            if (product.d() == Type::f16) {
                warp.compute<Word>(product.in[tile], [&](int lane) { return at(lane, 0) | at(lane, 1) << 16; });
            } else {
                for (int side = 0; side < 2; ++side)
                    warp.compute<Word>(product.in[2 * tile + side], [&](int lane) { return at(lane, side); });
            }
        }
    }
};

}  // namespace wb::matrices
