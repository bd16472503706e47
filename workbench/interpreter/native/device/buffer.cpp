#include "execution/buffer.h"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace wb {
namespace {

constexpr size_t cache_line = 64, huge_page = 2 << 20;

}  // namespace

ZeroedBytes::ZeroedBytes(size_t size) {
    const size_t alignment = size < huge_page ? cache_line : huge_page, total = size + alignment;
    if (size < huge_page) {
        storage_ = {std::calloc(total, 1), Release{0}};
    } else if (void* mapped = mmap(nullptr, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
               mapped != MAP_FAILED) {
        storage_ = {mapped, Release{total}};
        // Without huge pages, page faults would take longer than the checks that a large shadow serves.
        madvise(mapped, total, MADV_HUGEPAGE);
    }
    if (!storage_) throw std::bad_alloc();
    start_ = reinterpret_cast<void*>((reinterpret_cast<uintptr_t>(storage_.get()) + alignment - 1) & -alignment);
}

void ZeroedBytes::Release::operator()(void* storage) const {
    mapped_size ? void(munmap(storage, mapped_size)) : std::free(storage);
}

}  // namespace wb
