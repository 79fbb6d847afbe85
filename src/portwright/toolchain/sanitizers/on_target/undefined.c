/* A runtime for clang's -fsanitize=undefined, which is linked into each binary. LLVM's own can't be
 * had for MinGW or for Windows on ARM64, and would need a shared library on Linux.
 *
 * Each place is reported once, on standard error and in the file that PORTWRIGHT_SANITIZER_LOG
 * names. With no such file, the first report ends the process, so that it can't go unseen.
 * The structures are those that clang passes to its handlers. */
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _MSC_VER
#define HIDDEN
#else
#define HIDDEN __attribute__((visibility("hidden")))
#endif

typedef struct { const char *file; uint32_t line, column; } Place;
typedef struct { uint16_t kind, info; char name[]; } Type;
/* A number of up to 64 bits, or the address of a wider one. */
typedef uintptr_t Value;
typedef struct { char text[48]; } Shown;
enum { INTEGER, FLOAT };

typedef struct { Place place; } Plain;
typedef struct { Place place; const Type *type; } OneType;
typedef struct { Place place; const Type *first, *second; } TwoTypes;
typedef struct { Place place; const Type *type; unsigned char log_alignment; } Access;
typedef struct { Place place, attribute; int position; } Argument;

static char log_path[4096];

/* A test may clear the environment later. */
__attribute__((constructor)) static void find_log(void) {
    const char *path = getenv("PORTWRIGHT_SANITIZER_LOG");
    if (path && strlen(path) < sizeof log_path) strcpy(log_path, path);
}

static void report(Place *place, const char *check, const char *format, ...) {
    uint32_t column = __atomic_exchange_n(&place->column, UINT32_MAX, __ATOMIC_RELAXED);
    if (column == UINT32_MAX) return;
    int saved_errno = errno;
    char where[1024], what[1024], text[4096];
    va_list values;
    va_start(values, format);
    vsnprintf(what, sizeof what, format, values);
    va_end(values);
    snprintf(where, sizeof where, "%s:%u:%u", place->file ? place->file : "?", place->line, column);
    const char *test = getenv("PYTEST_CURRENT_TEST");
    snprintf(text, sizeof text,
             "%s: runtime error: %s\n%s%.500s%sSUMMARY: UndefinedBehaviorSanitizer: %s %s\n", where,
             what, test ? "Test: " : "", test ? test : "", test ? "\n" : "", check, where);
    fputs(text, stderr);
    fflush(stderr);
    if (!*log_path) find_log(); /* another constructor may have run first */
    FILE *log = *log_path ? fopen(log_path, "ab") : NULL;
    if (!log || fputs(text, log) < 0 || fclose(log)) abort();
    errno = saved_errno;
}

static unsigned bits_of(const Type *type) {
    return type->kind == FLOAT ? type->info : 1u << (type->info >> 1);
}

static int is_signed(const Type *type) { return type->kind == INTEGER && type->info & 1; }

static long long as_signed(const Type *type, Value value) {
    unsigned unused = 64 - bits_of(type);
    return (long long)(value << unused) >> unused;
}

static Shown show(const Type *type, Value value) {
    Shown shown = {"a value"};
    union { Value bits; float narrow; double wide; } number = {value};
    unsigned bits = type->kind <= FLOAT ? bits_of(type) : UINT32_MAX;
    if (bits > 64 || (type->kind == FLOAT && bits < 32)) return shown;
    if (type->kind == FLOAT)
        snprintf(shown.text, sizeof shown.text, "%g", bits == 32 ? number.narrow : number.wide);
    else if (is_signed(type))
        snprintf(shown.text, sizeof shown.text, "%lld", as_signed(type, value));
    else
        snprintf(shown.text, sizeof shown.text, "%llu", (unsigned long long)value);
    return shown;
}

static void overflow(OneType *data, Value left, const char *operation, Value right) {
    const Type *type = data->type;
    report(&data->place, is_signed(type) ? "signed-integer-overflow" : "unsigned-integer-overflow",
           "%s %s %s overflows %s, which has %u bits", show(type, left).text, operation,
           show(type, right).text, type->name, bits_of(type));
}

/* Defines a handler, and its twin for -fno-sanitize-recover. A handler that takes fewer than three
 * values leaves the other registers unread. */
#define HANDLER(name, Data)                                                              \
    static void name(Data *data, Value a, Value b, Value c);                             \
    HIDDEN void __ubsan_handle_##name(Data *data, Value a, Value b, Value c) {           \
        name(data, a, b, c);                                                             \
    }                                                                                    \
    HIDDEN void __ubsan_handle_##name##_abort(Data *data, Value a, Value b, Value c) {   \
        name(data, a, b, c);                                                             \
        abort();                                                                         \
    }                                                                                    \
    static void name(Data *data, Value a, Value b, Value c)

HANDLER(add_overflow, OneType) { overflow(data, a, "+", b); }
HANDLER(sub_overflow, OneType) { overflow(data, a, "-", b); }
HANDLER(mul_overflow, OneType) { overflow(data, a, "*", b); }

HANDLER(negate_overflow, OneType) {
    report(&data->place, is_signed(data->type) ? "signed-integer-overflow" : "unsigned-integer-overflow",
           "the negation of %s overflows %s", show(data->type, a).text, data->type->name);
}

HANDLER(divrem_overflow, OneType) {
    int is_wide = bits_of(data->type) > 64;
    if (data->type->kind == FLOAT)
        report(&data->place, "float-divide-by-zero", "division by zero");
    else if (is_wide ? *(uint64_t *)b : b)
        overflow(data, a, "/", b);
    else
        report(&data->place, "integer-divide-by-zero", "division by zero");
}

HANDLER(shift_out_of_bounds, TwoTypes) {
    unsigned bits = bits_of(data->first);
    report(&data->place, b >= bits ? "invalid-shift-exponent" : "invalid-shift-base",
           "%s can't be shifted by %s in %s, which has %u bits", show(data->first, a).text,
           show(data->second, b).text, data->first->name, bits);
}

HANDLER(out_of_bounds, TwoTypes) {
    report(&data->place, "out-of-bounds-index", "the index %s is outside %s",
           show(data->second, a).text, data->first->name);
}

HANDLER(type_mismatch_v1, Access) {
    Value alignment = (Value)1 << data->log_alignment;
    if (!a)
        report(&data->place, "null-pointer-use", "a null pointer to %s is used", data->type->name);
    else if (a % alignment)
        report(&data->place, "misaligned-pointer-use", "%s at %p is not aligned to %u bytes",
               data->type->name, (void *)a, (unsigned)alignment);
    else
        report(&data->place, "insufficient-object-size", "the object at %p is too small for %s",
               (void *)a, data->type->name);
}

HANDLER(alignment_assumption, Plain) {
    report(&data->place, "alignment-assumption", "%p is not aligned to %u bytes, as was assumed",
           (void *)(a - c), (unsigned)b);
}

HANDLER(pointer_overflow, Plain) {
    report(&data->place, a ? "pointer-overflow" : "nullptr-with-offset",
           "arithmetic on the pointer %p gives %p", (void *)a, (void *)b);
}

HANDLER(float_cast_overflow, TwoTypes) {
    report(&data->place, "float-cast-overflow", "%s is outside the range of %s",
           show(data->first, a).text, data->second->name);
}

HANDLER(implicit_conversion, TwoTypes) {
    report(&data->place, "implicit-conversion", "%s of %s is converted to %s of %s",
           show(data->first, a).text, data->first->name, show(data->second, b).text,
           data->second->name);
}

HANDLER(load_invalid_value, OneType) {
    report(&data->place, "invalid-value", "%s is not a value of %s", show(data->type, a).text,
           data->type->name);
}

HANDLER(vla_bound_not_positive, OneType) {
    report(&data->place, "non-positive-vla-index", "an array's length is %s", show(data->type, a).text);
}

HANDLER(invalid_builtin, Plain) {
    report(&data->place, "invalid-builtin-use", "a builtin such as __builtin_clz is given 0");
}

HANDLER(function_type_mismatch, OneType) {
    report(&data->place, "function-type-mismatch", "a function of another type is called through %s",
           data->type->name);
}

HANDLER(nonnull_arg, Argument) {
    report(&data->place, "invalid-null-argument", "argument %d is null, which it must never be",
           data->position);
}

HANDLER(nonnull_return_v1, Plain) {
    report((Place *)a, "invalid-null-return", "null is returned, which it must never be");
}

HANDLER(nullability_arg, Argument) { nonnull_arg(data, a, b, c); }
HANDLER(nullability_return_v1, Plain) { nonnull_return_v1(data, a, b, c); }

/* No code follows these two. */
HANDLER(builtin_unreachable, Plain) {
    report(&data->place, "unreachable-call", "code that is marked as unreachable was reached");
    abort();
}

HANDLER(missing_return, Plain) {
    report(&data->place, "missing-return", "a function ends without returning its value");
    abort();
}
