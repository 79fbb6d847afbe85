/* What clang's __builtin_cpu_supports reads on x86-64, which neither macOS nor Zig has.
 *
 * The layout and the numbers of the features are GCC's ABI. A feature that is not listed here
 * reads as absent, and so does every vendor and model, so a caller takes its portable path. */
#include <cpuid.h>

#define HIDDEN __attribute__((visibility("hidden")))

HIDDEN struct {
    unsigned vendor, type, subtype, features;
} __cpu_model;
HIDDEN unsigned __cpu_features2[3];

enum { LEAF1_ECX, LEAF1_EDX, LEAF7_EBX, LEAF7_ECX, WORDS };
enum { ANY, AVX, AVX512 }; /* the registers that the system has to save */

static const struct {
    unsigned char number, word, bit, needs;
} FEATURES[] = {
    {0, LEAF1_EDX, 15, ANY},      /* cmov */
    {1, LEAF1_EDX, 23, ANY},      /* mmx */
    {2, LEAF1_ECX, 23, ANY},      /* popcnt */
    {3, LEAF1_EDX, 25, ANY},      /* sse */
    {4, LEAF1_EDX, 26, ANY},      /* sse2 */
    {5, LEAF1_ECX, 0, ANY},       /* sse3 */
    {6, LEAF1_ECX, 9, ANY},       /* ssse3 */
    {7, LEAF1_ECX, 19, ANY},      /* sse4.1 */
    {8, LEAF1_ECX, 20, ANY},      /* sse4.2 */
    {9, LEAF1_ECX, 28, AVX},      /* avx */
    {10, LEAF7_EBX, 5, AVX},      /* avx2 */
    {14, LEAF1_ECX, 12, AVX},     /* fma */
    {15, LEAF7_EBX, 16, AVX512},  /* avx512f */
    {16, LEAF7_EBX, 3, ANY},      /* bmi */
    {17, LEAF7_EBX, 8, ANY},      /* bmi2 */
    {18, LEAF1_ECX, 25, ANY},     /* aes */
    {19, LEAF1_ECX, 1, ANY},      /* pclmul */
    {20, LEAF7_EBX, 31, AVX512},  /* avx512vl */
    {21, LEAF7_EBX, 30, AVX512},  /* avx512bw */
    {22, LEAF7_EBX, 17, AVX512},  /* avx512dq */
    {23, LEAF7_EBX, 28, AVX512},  /* avx512cd */
    {26, LEAF7_ECX, 1, AVX512},   /* avx512vbmi */
};

HIDDEN __attribute__((constructor)) int __cpu_indicator_init(void) {
    unsigned words[WORDS] = {0}, unused, saved = 0, features = 0;
    __get_cpuid(1, &unused, &unused, &words[LEAF1_ECX], &words[LEAF1_EDX]);
    __get_cpuid_count(7, 0, &unused, &words[LEAF7_EBX], &words[LEAF7_ECX], &unused);
    if (words[LEAF1_ECX] & bit_OSXSAVE) __asm__("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    int has = (saved & 0xe6) == 0xe6 ? AVX512 : (saved & 6) == 6 ? AVX : ANY;
    for (unsigned i = 0; i < sizeof FEATURES / sizeof *FEATURES; i++)
        if (FEATURES[i].needs <= has && words[FEATURES[i].word] >> FEATURES[i].bit & 1)
            features |= 1u << FEATURES[i].number;
    __cpu_model.features = features;
    return 0;
}
