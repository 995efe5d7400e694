// Runs a CUDA kernel on the CPU: blocks one after another, each thread a coroutine.
//
// A thread runs until it must wait. One warp runs as far as it can before the next starts, and
// the order of blocks, warps and lanes alternates, so a missing barrier reads stale or unset memory.
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_assume(condition)

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim, gridDim;

enum { MAX_THREADS = 1024, STACK_BYTES = 32768, SHARED_BYTES = 1 << 18, UNSET = 0xA5 };
enum State { READY, AT_WARP, AT_BLOCK, DONE };
enum Error { FINE, DIVERGED, SHARED_OVERRUN };
__align__(16) char shared_bytes[SHARED_BYTES];

static struct Thread { jmp_buf resume; State state; unsigned turn; } threads[MAX_THREADS];
static long long offered[2][MAX_THREADS];
static jmp_buf scheduler;
static void (*body)();

static void wait_as(State state) {
  Thread& thread = threads[threadIdx.x];
  thread.state = state;
  if (!_setjmp(thread.resume)) _longjmp(scheduler, 1);
}
static inline void __syncthreads() { wait_as(AT_BLOCK); }
static inline void __syncwarp() { wait_as(AT_WARP); }

// The values that the warp's lanes offer. Two turns alternate, as a lane may run ahead by one.
static long long* exchange(long long value) {
  long long* values = offered[threads[threadIdx.x].turn++ & 1];
  values[threadIdx.x] = value;
  wait_as(AT_WARP);
  return values + (threadIdx.x & ~31u);
}
template <class T> T __shfl_sync(unsigned, T value, int lane) {
  long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  memcpy(&value, exchange(bits) + (lane & 31), sizeof value);
  return value;
}
static unsigned __ballot_sync(unsigned, bool truth) {
  long long* truths = exchange(truth);
  unsigned mask = 0;
  for (int lane = 0; lane < 32; ++lane) mask |= (unsigned)truths[lane] << lane;
  return mask;
}

template <class T> T atomicAdd(T* cell, T value) { T old = *cell; *cell = old + value; return old; }
static inline void atomicOr(long long* cell, long long value) { *cell |= value; }
static inline void atomicMin(long long* cell, long long value) { if (value < *cell) *cell = value; }
static inline void atomicMax(long long* cell, long long value) { if (value > *cell) *cell = value; }
template <class T> T __ldg(const T* cell) { return *cell; }
static inline int __popc(unsigned word) { return __builtin_popcount(word); }
static inline long long __double_as_longlong(double x) { long long n; memcpy(&n, &x, 8); return n; }
static inline double __longlong_as_double(long long n) { double x; memcpy(&x, &n, 8); return x; }

static void thread_main() {
  for (;;) { wait_as(DONE); body(); }
}

static __attribute__((noinline)) void start_thread(unsigned number) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
  makecontext(&context, thread_main, 0);
  threadIdx.x = number;
  if (!_setjmp(scheduler)) setcontext(&context);
}

static __attribute__((noinline)) void resume(unsigned number) {
  threadIdx.x = number;
  if (!_setjmp(scheduler)) _longjmp(threads[number].resume, 1);
}

static bool toss_coin() {
  static unsigned state;
  state = state * 1664525 + 1013904223;
  return state >> 31;
}

// Run a warp until it ends or reaches a block barrier. READY means that its lanes disagree.
static State run_warp(unsigned first) {
  for (;;) {
    unsigned flip = toss_coin() ? 31 : 0;
    for (unsigned lane = 0; lane < 32; ++lane)
      if (threads[first + (lane ^ flip)].state != DONE) resume(first + (lane ^ flip));
    State state = threads[first].state;
    for (unsigned lane = 0; lane < 32; ++lane)
      if (threads[first + lane].state != state) return READY;
    if (state != AT_WARP) return state;
  }
}

static unsigned n_started;

// The threads are stuck inside the kernel, so the next launch must start new ones.
static Error diverged() {
  n_started = 0;
  return DIVERGED;
}

static Error run_blocks(unsigned n_blocks, unsigned n_threads, unsigned n_shared) {
  while (n_started < n_threads) start_thread(n_started++);
  gridDim.x = n_blocks;
  blockDim.x = n_threads;
  bool backwards = toss_coin();
  for (unsigned block = 0; block < n_blocks; ++block) {
    blockIdx.x = backwards ? n_blocks - 1 - block : block;
    memset(shared_bytes, UNSET, n_shared + 1024);
    for (unsigned i = 0; i < n_threads; ++i) threads[i].state = READY, threads[i].turn = 0;
    for (unsigned n_done = 0; n_done < n_threads;) {
      bool descending = toss_coin();
      for (unsigned i = 0; i < n_threads; i += 32) {
        State state = run_warp(descending ? n_threads - 32 - i : i);
        if (state == READY) return diverged();
        n_done += state == DONE ? 32 : 0;
      }
      if (n_done && n_done < n_threads) return diverged();
    }
    for (unsigned i = n_shared; i < n_shared + 1024; ++i)
      if (shared_bytes[i] != (char)UNSET) return SHARED_OVERRUN;
  }
  return FINE;
}

template <class Arguments> int launch_kernel(void (*kernel)(Arguments), const void* words,
                                             unsigned n_blocks, unsigned n_threads, unsigned n_shared) {
  static Arguments arguments;
  static void (*launched)(Arguments);
  memcpy(&arguments, words, sizeof arguments);
  launched = kernel;
  body = [] { launched(arguments); };
  return run_blocks(n_blocks, n_threads, n_shared);
}
