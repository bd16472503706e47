// How the bytes of a bulk copy, an asynchronous store or a reduction combine with those at their destination.
#pragma once

#include "arithmetic/small_floats.h"

namespace wb::async {

class Reduction {
  public:
    explicit Reduction(u32 flags)
        : operator_(static_cast<Operator>(flags & 0xff)), type_(static_cast<Type>(flags >> 8)) {}

    bool is_copy() const { return operator_ == Operator::copy; }

    void apply(std::byte* to, const std::byte* from, size_t size) const {
        if (is_copy()) return void(__builtin_memcpy(to, from, size));
        switch (type_) {
            case Type::u32:
                return each<u32>(to, from, size, &Reduction::of_integers<u32>);
            case Type::s32:
                return each<s32>(to, from, size, &Reduction::of_integers<s32>);
            case Type::u64:
                return each<u64>(to, from, size, &Reduction::of_integers<u64>);
            case Type::s64:
                return each<s64>(to, from, size, &Reduction::of_integers<s64>);
            case Type::f16:
                return each<u16>(to, from, size, &Reduction::of_halves<small::F16>);
            case Type::bf16:
                return each<u16>(to, from, size, &Reduction::of_halves<small::BF16>);
            case Type::f32:
                return each<f32>(to, from, size, &Reduction::sum<f32>);
            case Type::f64:
                return each<f64>(to, from, size, &Reduction::sum<f64>);
        }
    }

  private:
    // families/units/async_copies.py numbers them in the same order.
    enum class Operator : u8 { copy, bit_and, bit_or, bit_xor, add, increment, decrement, minimum, maximum };
    enum class Type : u8 { u32, s32, u64, s64, f16, bf16, f32, f64 };

    template <class T>
    void each(std::byte* to, const std::byte* from, size_t size, T (Reduction::*combine)(T, T) const) const {
        for (size_t offset = 0; offset < size; offset += sizeof(T)) {
            T old, value;
            __builtin_memcpy(&old, to + offset, sizeof(T));
            __builtin_memcpy(&value, from + offset, sizeof(T));
            const T result = (this->*combine)(old, value);
            __builtin_memcpy(to + offset, &result, sizeof(T));
        }
    }

    template <class T>
    T of_integers(T old, T value) const {
        switch (operator_) {
            case Operator::bit_and:
                return old & value;
            case Operator::bit_or:
                return old | value;
            case Operator::bit_xor:
                return old ^ value;
            case Operator::increment:
                return old >= value ? 0 : old + 1;
            case Operator::decrement:
                return old == 0 || old > value ? value : old - 1;
            case Operator::minimum:
                return old < value ? old : value;
            case Operator::maximum:
                return old > value ? old : value;
            default:
                return old + value;
        }
    }

    template <class Format>
    u16 of_halves(u16 old, u16 value) const {
        if (operator_ == Operator::add) return small::add<Format>(old, value);
        return (operator_ == Operator::minimum ? small::minimum<Format> : small::maximum<Format>)(old, value);
    }

    template <class T>
    T sum(T old, T value) const {
        if (sizeof(T) == 8 && (real::is_nan(value) || real::is_nan(old))) return real::is_nan(value) ? value : old;
        return real::add<T, false>(old, value);
    }

    Operator operator_;
    Type type_;
};

}  // namespace wb::async
