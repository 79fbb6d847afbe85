/* The elementary functions of <complex.h>, with the special values of C's Annex G.
 *
 * Microsoft's are wrong on branch cuts. MinGW's lose up to all of their digits, and overflow early.
 * The formulas are from W. Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
 */
#include <math.h>

#pragma clang fp exceptions(strict) /* NumPy warns of any flag that is raised in passing */

typedef struct { double x, y; } Point;

static const double LN2 = 0.693147180559945309417, HALF_PI = 1.570796326794896619231;

static Point swapped(Point z) { return (Point){z.y, z.x}; }

static int has_infinity(Point z) { return isinf(z.x) || isinf(z.y); }

static int has_nan(Point z) { return isnan(z.x) || isnan(z.y); }

static double larger_part(Point z) { return fmax(fabs(z.x), fabs(z.y)); }

/* x² + y² - 1, with the digits that cancel near the unit circle. */
static double norm_less_one(Point z) {
    double a = larger_part(z), b = fmin(fabs(z.x), fabs(z.y)), p = a * a, q = b * b;
    double rounded = p < 0.5 ? (p - 0.5) + (q - 0.5) : (p - 1) + q;
    return rounded + (fma(a, a, -p) + fma(b, b, -q));
}

static double log_of_size(Point z) {
    if (has_infinity(z)) return INFINITY;
    if (has_nan(z)) return NAN;
    double larger = larger_part(z);
    if (larger > 0x1p1020) return log(hypot(z.x / 2, z.y / 2)) + LN2;
    if (larger < 0x1p-1000) return log(hypot(z.x * 0x1p64, z.y * 0x1p64)) - 64 * LN2;
    if (larger >= 0.5 && larger < 2) return log1p(norm_less_one(z)) / 2;
    return log(hypot(z.x, z.y));
}

static Point logarithm(Point z) { return (Point){log_of_size(z), atan2(z.y, z.x)}; }

static Point root(Point z) {
    if (isinf(z.y)) return (Point){INFINITY, z.y};
    if (isnan(z.x)) return (Point){NAN, NAN};
    if (z.x == 0 && z.y == 0) return (Point){0, z.y};
    double major = fabs(z.x);
    if (!isinf(z.x)) {
        if (isnan(z.y)) return (Point){NAN, NAN};
        double larger = larger_part(z);
        double scale = larger > 0x1p1020 ? 0.5 : larger < 0x1p-1000 ? 0x1p64 : 1;
        double x = major * scale * scale;
        major = sqrt((x + hypot(x, z.y * scale * scale)) / 2) / scale;
    }
    double minor = fabs(z.y) / (2 * major);
    return z.x >= 0 ? (Point){major, copysign(minor, z.y)} : (Point){minor, copysign(major, z.y)};
}

/* Here 1 - z² is -z² to the last digit, or there are no digits. */
static int is_far(Point z) { return has_nan(z) || larger_part(z) > 0x1p60; }

static Point arcsine(Point z) {
    if (z.x == 0 && isnan(z.y)) return z;
    if (is_far(z)) return (Point){atan2(z.x, fabs(z.y)), copysign(log_of_size(z) + LN2, z.y)};
    Point less = root((Point){1 - z.x, -z.y}), more = root((Point){1 + z.x, z.y});
    return (Point){atan2(z.x, less.x * more.x - less.y * more.y),
                   copysign(asinh(less.x * more.y - less.y * more.x), z.y)};
}

static Point arccosine(Point z) {
    if (z.x == 0 && isnan(z.y)) return (Point){HALF_PI, z.y};
    if (is_far(z)) return (Point){atan2(fabs(z.y), z.x), copysign(log_of_size(z) + LN2, -z.y)};
    Point less = root((Point){1 - z.x, -z.y}), more = root((Point){1 + z.x, z.y});
    return (Point){2 * atan2(less.x, more.x),
                   copysign(asinh(less.x * more.y - less.y * more.x), -z.y)};
}

static Point area_tangent(Point z) {
    double x = fabs(z.x), y = fabs(z.y);
    Point first; /* the answer in the first quadrant */
    if (has_infinity(z)) {
        first = (Point){0, isnan(y) ? y : HALF_PI};
    } else if (has_nan(z)) {
        first = (Point){x == 0 ? 0 : NAN, NAN};
    } else if (is_far(z)) {
        double half_size = hypot(x / 2, y / 2);
        first = (Point){x / half_size / 4 / half_size, HALF_PI};
    } else if (x == 1 && y < 0x1p-60) {
        first = (Point){(LN2 - log(y)) / 2, y == 0 ? 0 : HALF_PI / 2};
    } else {
        first = (Point){log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4,
                        atan2(2 * y, -norm_less_one(z)) / 2};
    }
    return (Point){copysign(first.x, z.x), copysign(first.y, z.y)};
}

static Point arctangent(Point z) { return swapped(area_tangent(swapped(z))); }

static Point area_sine(Point z) { return swapped(arcsine(swapped(z))); }

static Point area_cosine(Point z) {
    Point angle = arccosine(z);
    return (Point){fabs(angle.y), copysign(angle.x, z.y)};
}

/* factor * exp(x) / divisor, which may be in range where exp(x) is not. */
static double times_huge_exp(double factor, double x, double divisor) {
    double part = exp(x / 4);
    return factor * part / divisor * part * part * part;
}

static double times_exp(double factor, double x) {
    return isless(x, 700) ? factor * exp(x) : times_huge_exp(factor, x, 1);
}

static double times_cosh(double factor, double x) {
    return isless(fabs(x), 700) ? factor * cosh(x) : times_huge_exp(factor, fabs(x), 2);
}

static double times_sinh(double factor, double x) {
    return isless(fabs(x), 700) ? factor * sinh(x) : copysign(1, x) * times_cosh(factor, x);
}

static Point exponential(Point z) {
    if (z.y == 0) return (Point){exp(z.x), z.y};
    if (isfinite(z.y)) return (Point){times_exp(cos(z.y), z.x), times_exp(sin(z.y), z.x)};
    if (z.x == -INFINITY) return (Point){0, copysign(0, z.y)};
    return (Point){isinf(z.x) ? z.x : NAN, z.y - z.y};
}

static Point hyperbolic_cosine(Point z) {
    if (z.y == 0) return (Point){cosh(z.x), copysign(1, z.x) * z.y};
    if (isfinite(z.y)) return (Point){times_cosh(cos(z.y), z.x), times_sinh(sin(z.y), z.x)};
    return (Point){isinf(z.x) ? INFINITY : z.y - z.y, z.x == 0 ? 0 : z.y - z.y};
}

static Point hyperbolic_sine(Point z) {
    if (z.y == 0) return (Point){sinh(z.x), z.y};
    if (isfinite(z.y)) return (Point){times_sinh(cos(z.y), z.x), times_cosh(sin(z.y), z.x)};
    return (Point){z.x == 0 || isinf(z.x) ? z.x : NAN, z.y - z.y};
}

static Point hyperbolic_tangent(Point z) {
    if (isnan(z.x)) return (Point){NAN, z.y == 0 ? z.y : NAN};
    if (!isfinite(z.y) && isinf(z.x)) return (Point){copysign(1, z.x), copysign(0, z.y)};
    if (!isfinite(z.y)) return (Point){z.x == 0 ? z.x : NAN, z.y - z.y};
    if (fabs(z.x) > 22) {
        double small = exp(-fabs(z.x));
        return (Point){copysign(1, z.x), 4 * sin(z.y) * cos(z.y) * small * small};
    }
    double t = tan(z.y), s = sinh(z.x), secant2 = 1 + t * t, below = 1 + secant2 * s * s;
    return (Point){secant2 * cosh(z.x) * s / below, t / below};
}

static Point cosine(Point z) { return hyperbolic_cosine((Point){-z.y, z.x}); }

static Point sine(Point z) { return swapped(hyperbolic_sine(swapped(z))); }

static Point tangent(Point z) { return swapped(hyperbolic_tangent(swapped(z))); }

/* Weak, so that a project may still define any of them itself. */
#define FOR_TYPE(type, name, function)                                \
    __attribute__((weak)) type _Complex name(type _Complex z) {       \
        Point answer = function((Point){__real__ z, __imag__ z});     \
        return __builtin_complex((type)answer.x, (type)answer.y);     \
    }
#define PROVIDE(name, function)        \
    FOR_TYPE(float, name##f, function) \
    FOR_TYPE(double, name, function)   \
    FOR_TYPE(long double, name##l, function)

PROVIDE(csqrt, root)
PROVIDE(clog, logarithm)
PROVIDE(cexp, exponential)
PROVIDE(csin, sine)
PROVIDE(ccos, cosine)
PROVIDE(ctan, tangent)
PROVIDE(csinh, hyperbolic_sine)
PROVIDE(ccosh, hyperbolic_cosine)
PROVIDE(ctanh, hyperbolic_tangent)
PROVIDE(casin, arcsine)
PROVIDE(cacos, arccosine)
PROVIDE(catan, arctangent)
PROVIDE(casinh, area_sine)
PROVIDE(cacosh, area_cosine)
PROVIDE(catanh, area_tangent)
