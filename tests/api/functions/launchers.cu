#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <cuda_fp16.h>
#include <stdexcept>
#include <string>
#include <unistd.h>

#define CHECK(call) do { cudaError_t e = (call); if (e) { fprintf(stderr, "failed: %d\n", e); exit(3); } } while (0)
#define DEVICE __device__ __forceinline__

__constant__ float bias;
__device__ int launches;
enum class Mode : short { Add, Subtract = -4 };
struct Job { const float* x; float* y; int n; double scale; cudaStream_t stream; };
struct Pair { int count; double mean; };

DEVICE int place() { return blockIdx.x * blockDim.x + threadIdx.x; }
__global__ void axpy(float a, const float* x, float* y, int n) {
    if (place() < n) y[place()] += a * x[place()] + bias;
    if (place() == 0) launches++;
}
__global__ void poke(float* y, long long at) {
    y[at] = 1;
}
__global__ void hello() { printf("from the device\n"); }
__global__ void spin() { for (long long start = clock64(); clock64() - start < 10000000000LL;) {} }

void run(float a, const float* x, float* y, int n, cudaStream_t stream = 0) {
    axpy<<<(n + 127) / 128, 128, 0, stream>>>(a, x, y, n);
}
namespace outer { namespace {
static cudaError_t run_job(const Job& job, Mode mode) {
    axpy<<<1, job.n, 0, job.stream>>>(mode == Mode::Add ? job.scale : -job.scale, job.x, job.y, job.n);
    return cudaPeekAtLastError();
}
} }
void run_poke(float* y, long long at) { poke<<<1, 1>>>(y, at); CHECK(cudaDeviceSynchronize()); }
void run_wide(float* y) { poke<<<1, 2048>>>(y, 0); }
void run_spin() { for (int i = 0; i < 10; i++) spin<<<1, 1>>>(); }  // on the CPU, one takes only about 0.3 s
void set_bias(float value) { CHECK(cudaMemcpyToSymbol(bias, &value, sizeof value)); cudaDeviceReset(); }
void greet() { printf("from the host\n"); hello<<<1, 1>>>(); }
void chatter() { for (int i = 0; i < 5000; i++) { printf("busy\n"); usleep(1000); } }

extern "C" {
long long mix(signed char a, double b, unsigned short c, bool d, __half e, dim3 f) {
    return a + (long long)b + c + d + (int)__half2float(e) + f.z;
}
}
int twice(int x) { return 2 * x; }
Pair twice(int2 x) { return {2 * x.x, 2.0 * x.y}; }
Mode flip(Mode mode) noexcept { return mode == Mode::Add ? Mode::Subtract : Mode::Add; }
int sum(int a, int b = 10, Pair c = {100, 0});
auto sum(int a,  // the defaults are above
         int b, Pair c) -> int { return a + b + c.count; }
int misalignment(char, const CUtensorMap& map) { return (size_t)&map % alignof(CUtensorMap); }
int titled(int n, const std::string& title = "four") { return n + title.size(); }
void increment(int& n) { n++; }
std::string describe() { return "text"; }
template <class T> T identity(T x) { return x; }
#if 0
void hidden(Undeclared x) {}
#endif

int fail(int how, float* y) {
    printf("failing");
    if (how == 0) throw std::runtime_error("no <such> size");
    if (how == 1) throw 7;
    if (how == 2) try { CHECK(cudaErrorInvalidValue); } catch (...) {}
    if (how == 3) abort();
    assert(how != 4);
    return how == 5 ? *(volatile float*)y : getchar();
}
