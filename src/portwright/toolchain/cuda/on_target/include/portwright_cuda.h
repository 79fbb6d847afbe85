// What nvcc gives device code on Windows, and clang gives only on Linux.
#ifdef _WIN32
extern "C" {
__device__ static inline void _assert(const char *message, const char *file, unsigned line) {
  __assertfail(message, file, line, "", 1);
}
// CCCL names it, but calls it only on the device.
__device__ void *aligned_alloc(size_t alignment, size_t size);
}
#endif
