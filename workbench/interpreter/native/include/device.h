// The interpreter as a device: memory, modules and launches. Python and our CUDA runtime both use it.
//
// Make one call at a time on a Device and its Modules. Only a launch's stop flag may be touched from another thread.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "include/family.h"

namespace wb {

struct Dim3 {
    u32 x = 1, y = 1, z = 1;
    u64 volume() const { return u64{x} * y * z; }
};

// A range of addresses that kernels may use, with exact bounds.
struct Allocation {
    u64 address = 0;  // as kernels see it
    u64 size = 0;
    std::byte* host = nullptr;  // where its first byte really is
    std::string name;           // a variable's or an argument's, for findings
    Space space = Space::global;
    bool writable = true;    // by kernels
    bool unwritten = false;  // whether each launch starts with none of it written, for Checks::unwritten_reads
    u8* written = nullptr;   // or the caller's flag for each byte, which launches with that check read and set to 1
};

struct Variable {
    std::string name;
    Allocation* memory;  // its address is a host pointer too
};

struct Parameter {
    u32 offset, size;
};

struct Kernel {
    std::string name;
    std::vector<Parameter> parameters;
    u32 parameter_bytes = 0, shared_bytes = 0, local_bytes = 0;  // static shared memory, and the kernel's own frame
    u32 max_threads = 0;                                         // from .maxntid; 0 if it has none
    Dim3 required_block{0, 0, 0}, required_cluster{0, 0, 0};     // zeros if it has none
};

struct Checks {
    bool shared_races = true, global_races = false, unwritten_reads = false, counts = false;
};

struct Launch {
    Dim3 grid, block;
    Dim3 cluster{0, 0, 0};  // zeros for the kernel's own, or none
    u32 dynamic_shared_bytes = 0;
    bool cooperative = false;
    std::string_view parameters;  // laid out as Kernel::parameters says
    Checks checks;
    u32 workers = 0;                         // the most host threads to use; 0 for one on each core
    const std::atomic<int>* stop = nullptr;  // the launch ends soon after this is not 0
};

// workbench/interpreter/outcome.py says what each means.
enum class Problem : u8 {
    none,
    out_of_bounds,
    misaligned,
    read_only,
    split_barrier,
    deadlock,
    trap,
    assertion,
    stack_overflow,
    bad_call,
    bad_free,
    misuse,
    invalid_launch,
    out_of_memory,
    stopped,
    race,
    unwritten_read
};

struct Outcome {
    Problem fault = Problem::none;
    bool has_warnings = false;
    std::string output;     // from printf
    std::string assertion;  // the line that a GPU prints to stderr for a failed assert
    std::string json;       // all of this, with places and counts, on one line, for Program.read_outcome in Python
};

class WB_EXPORT Module {
  public:
    virtual ~Module() = default;  // frees its variables
    // Takes what Program.serialize gave, or a later part of it. Throws std::runtime_error if it is damaged.
    virtual void load(std::string_view table) = 0;
    virtual const Kernel* kernel(std::string_view name) const = 0;  // null if there is none
    virtual const Variable* variable(std::string_view name) const = 0;
    virtual void reset_variables() = 0;  // to their initializers
    // Runs to its end. It throws nothing: a bad shape is the fault `invalid_launch`. The target's own limits, such as
    // that on shared memory, are for the caller to enforce.
    virtual Outcome launch(const Kernel&, const Launch&) = 0;
};

class WB_EXPORT Device {
  public:
    static std::unique_ptr<Device> create();
    virtual ~Device() = default;                       // after its Modules
    virtual std::unique_ptr<Module> new_module() = 0;  // empty until `load`

    // Zeroed, aligned to a page and far from all others. Null if there is no room. Its address is its host pointer if
    // it is `host_visible`, and otherwise one that the host cannot use.
    virtual Allocation* allocate(u64 size, std::string name = {}, bool host_visible = true) = 0;
    // Lets kernels use the caller's memory, at `address`, which is usually `host` itself. Null if it overlaps another.
    virtual Allocation* map(void* host, u64 size, u64 address, std::string name = {}) = 0;
    virtual void release(Allocation*) = 0;  // frees or unmaps it

    u64 heap_limit = 8 << 20;    // for malloc in kernels
    u64 output_limit = 8 << 20;  // of one launch's printf; the rest is dropped, and the outcome says so
};

}  // namespace wb
