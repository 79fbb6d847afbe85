// clang's wrapper includes this even where cuRAND is not used, and so was not fetched.
#if __has_include_next(<curand_mtgp32_kernel.h>)
#include_next <curand_mtgp32_kernel.h>
#endif
