// The state of the runtime, and what its files offer each other. One lock guards all of it.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#define CUDA_ENABLE_DEPRECATED
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include "cudart/manifest.h"
#include "include/device.h"

namespace wb::cudart {

// ---- Calls and their errors (errors.cpp)

// Ends the running call with this result.
[[noreturn]] void fail(cudaError_t);
inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
    if (!condition) fail(otherwise);
}

template <class Value, class Given>
void give(Value* result, Given value) {
    require(result != nullptr);
    *result = value;
}

// A borrowed lambda. A std::function for each of the runtime's calls would double the time of the build.
class Body {
  public:
    template <class Lambda>
    Body(const Lambda& lambda) : lambda_(&lambda), run_([](const void* it) { (*static_cast<const Lambda*>(it))(); }) {}
    void operator()() const { run_(lambda_); }

  private:
    const void* lambda_;
    void (*run_)(const void*);
};

// Each runs the body of a runtime call under the lock, and keeps its error for cudaGetLastError.
cudaError_t call(Body);   // fails at once if a kernel has faulted
cudaError_t query(Body);  // works even then

// The objects behind one kind of handle, so that a handle that is stale or made up is an error and not a crash.
class HandleTable {
  public:
    void remove(const void* handle) { objects_.erase(handle); }

  protected:
    std::shared_ptr<void> find(const void* handle, cudaError_t otherwise) const;
    std::map<const void*, std::shared_ptr<void>> objects_;
};

template <class Object, cudaError_t invalid = cudaErrorInvalidResourceHandle>
struct Handles : HandleTable {
    Object* add(Object object) {
        auto made = std::make_shared<Object>(std::move(object));
        objects_[made.get()] = made;
        return made.get();
    }
    std::shared_ptr<Object> operator[](const Object* handle) const {
        return std::static_pointer_cast<Object>(find(handle, invalid));
    }
};

// ---- Work and its order (queue.cpp, streams.cpp)

using Work = std::function<void()>;
using Ticket = u64;  // a piece of work's place in the queue, from 1

// All streams share one queue, which runs in the order of submission. That is an order that a GPU may choose too.
//
// Work runs when the host waits for it, or else on a thread of the queue's own after a short delay. So a program that
// reads a result without waiting sees the old value, as on a GPU.
class Queue {
  public:
    Ticket add(Work);
    Ticket last() const { return finished_ + running_ + waiting_.size(); }
    void finish(Ticket);  // may release the lock meanwhile
    bool poll(Ticket);    // whether it has finished; if not, it starts soon

  private:
    void run_in_background();

    std::deque<Work> waiting_;
    Ticket finished_ = 0;
    bool running_ = false, polled_ = false, has_thread_ = false;
    std::condition_variable_any changed_;
};

struct Capture;

void submit(cudaStream_t, Work);  // to the queue, or to the graph that the stream is capturing
void wait_for(Ticket);            // then shows what kernels have printed, and fails if one has faulted
void wait_for_all();
void show_output();     // of the kernels that have run
void finish_quietly();  // waits for all, and does not fail
bool is_capturing(cudaStream_t);
void forbid_during_capture();  // for calls that wait for the whole device or allocate
void run_callback(Body);       // the user's code, outside the lock
Work host_work(cudaHostFn_t function, void* data);

// ---- Memory (memory.cpp, copies.cpp, arrays.cpp)

enum class Memory { device, array, variable, argument, managed, managed_variable, pinned, registered };

struct Block {
    Allocation* allocation;
    Memory kind;
    unsigned flags = 0;
    std::unique_ptr<u8[]> written = nullptr;  // for Allocation::written

    bool is_host() const { return kind == Memory::pinned || kind == Memory::registered; }
    bool is_managed() const { return kind == Memory::managed || kind == Memory::managed_variable; }
};

inline u64 address_of(const void* pointer) { return reinterpret_cast<u64>(pointer); }
inline void* pointer_to(u64 address) { return reinterpret_cast<void*>(address); }

Block* block_holding(u64 address);  // null for memory that the runtime does not know
u64 allocate(u64 size, Memory, unsigned flags = 0);
void add_block(Allocation*, Memory, unsigned flags = 0, bool unwritten = false);
void release(u64 address);
void release_if(bool (*is_unwanted)(const Block&));
u64 total_memory();

// One end of a copy or a fill. Its pitches are in bytes.
struct Box {
    u64 address, row_pitch = 0, slice_pitch = 0;
};

Work copy_work(Box to, Box from, cudaExtent bytes, cudaMemcpyKind);
Work copy_work(const cudaMemcpy3DParms&);
Work fill_work(Box, cudaExtent bytes, unsigned value, unsigned value_bytes = 1);

u64 texel_bytes(const cudaChannelFormatDesc&);  // fails for a format that textures cannot have
Box box_in(cudaArray_const_t, cudaPos first_byte, cudaExtent bytes);

// ---- Code (registration.cpp, functions.cpp, launches.cpp)

struct Function {
    const ModuleImage* image;
    Module* module;
    const Kernel* kernel;  // null if the manifest lacks it
    Resources resources;
    int reports = 0;  // of launches with warnings

    // What cudaFuncSetAttribute sets.
    struct Choices {
        int max_dynamic_shared_bytes = -1, shared_carveout = -1;  // -1 for the default
        bool large_clusters = false;
    } choices = {};
};

Function& function_at(const void* stub);
cudaFuncAttributes attributes_of(const Function&);
int resident_blocks(const Function&, int threads, size_t dynamic_shared_bytes);
Work launch_work(const cudaLaunchConfig_t&, const void* stub, void** arguments);
cudaDeviceProp device_properties();
void check_device(int number);

}  // namespace wb::cudart

// NVIDIA's headers leave these types incomplete.

struct CUstream_st {
    unsigned flags = 0;
    int priority = 0;
    wb::u64 id = 0;
    wb::cudart::Ticket last = 0;
    std::shared_ptr<wb::cudart::Capture> capture = nullptr;
};

struct CUevent_st {
    unsigned flags = 0;
    wb::cudart::Ticket recorded = 0;
    std::chrono::steady_clock::time_point time = {};
    std::weak_ptr<wb::cudart::Capture> capture = {};
};

struct CUgraphNode_st {
    wb::cudart::Work work;
};

struct CUgraph_st {
    std::vector<std::shared_ptr<CUgraphNode_st>> nodes;  // each after those that it depends on
};

struct CUgraphExec_st {
    std::vector<std::pair<const CUgraphNode_st*, wb::cudart::Work>> steps;
};

struct CUmemPoolHandle_st {
    wb::u64 release_threshold = 0;
};

struct cudaArray {
    wb::u64 address, row_pitch;
    cudaChannelFormatDesc format;
    cudaExtent extent;  // in texels, with 0 for an axis that it lacks
    unsigned flags;
};

namespace wb::cudart {

struct Capture {
    CUgraph_st graph;
    const CUstream_st* origin;
    cudaStreamCaptureMode mode;
    pthread_t thread;
    bool invalidated = false;
    std::vector<std::shared_ptr<CUstream_st>> streams = {};
};

// What cudaDeviceReset forgets.
struct Context {
    Handles<CUstream_st> streams;
    Handles<CUevent_st> events;
    Handles<cudaArray> arrays;
    Handles<CUgraph_st, cudaErrorInvalidValue> graphs;
    Handles<CUgraphExec_st, cudaErrorInvalidValue> executable_graphs;
    Handles<CUmemPoolHandle_st, cudaErrorInvalidValue> pools;
    cudaMemPool_t default_pool = nullptr;
    std::vector<std::shared_ptr<Capture>> captures;
    unsigned device_flags = 0;
    cudaFuncCache cache_preference = cudaFuncCachePreferNone;
    // By cudaLimit: stack, printf, heap, two for launches from kernels, and two for the L2 cache.
    size_t limits[7] = {1024, 8 << 20, 8 << 20, 2, 2048, 64, 0};
};

struct Runtime {
    std::mutex lock;
    std::atomic<cudaError_t> fault{cudaSuccess};  // every call fails with it until a reset
    Manifest manifest;
    Checks checks;
    std::string report_path;  // the file that gets each launch's findings; empty for none
    std::unique_ptr<Device> device = Device::create();
    Queue queue;
    std::string output, assertions;  // from kernels, until the host waits for them

    std::deque<std::pair<const ModuleImage*, std::unique_ptr<Module>>> modules;
    std::map<const void*, Function> functions;  // by their stubs in host code
    std::map<const void*, Allocation*> symbols;
    std::map<u64, Block> blocks;  // by address
    u64 allocated_bytes = 0;
    Context context;
};

Runtime& runtime();

}  // namespace wb::cudart
