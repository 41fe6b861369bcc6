// What a user's template gets for <cmath> and <math.h>: each function for double, and for float
// both as an overload and with its C name, such as `sqrtf`.
#pragma once

#ifdef __CUDACC__

// NVRTC declares the functions itself.
#define BLOCKJIT_MATH(name, ...) \
  namespace std {                \
  using ::name, ::name##f;       \
  }
#ifndef INFINITY
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FFFFFFF)
#endif

#else

// The parameters of a function, for a floating-point type.
#define BLOCKJIT_X(Real) (Real x)
#define BLOCKJIT_XY(Real) (Real x, Real y)
#define BLOCKJIT_XYZ(Real) (Real x, Real y, Real z)
#define BLOCKJIT_X_INT(Real) (Real x, int y)
#define BLOCKJIT_X_INT_POINTER(Real) (Real x, int* y)
#define BLOCKJIT_X_POINTER(Real) (Real x, Real * y)
#define BLOCKJIT_REAL(Real) Real
#define BLOCKJIT_INT(Real) int
#define BLOCKJIT_LONG(Real) long

// The overload for floats is a template, so that a call with an int goes to the one for double.
#define BLOCKJIT_MATH(name, Result, parameters, arguments)     \
  extern "C" Result(double) name parameters(double) noexcept;  \
  extern "C" Result(float) name##f parameters(float) noexcept; \
  template <typename Real>                                     \
    requires(__is_same(Real, float))                           \
  Result(Real) name parameters(Real) noexcept {                \
    return name##f arguments;                                  \
  }                                                            \
  namespace std {                                              \
  using ::name, ::name##f;                                     \
  }

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

template <typename Real>
constexpr bool isnan(Real x) {
  return __builtin_isnan(x);
}
template <typename Real>
constexpr bool isinf(Real x) {
  return __builtin_isinf(x);
}
template <typename Real>
constexpr bool isfinite(Real x) {
  return __builtin_isfinite(x);
}
template <typename Real>
constexpr bool signbit(Real x) {
  return __builtin_signbit(x);
}
constexpr int abs(int x) { return x < 0 ? -x : x; }
constexpr long abs(long x) { return x < 0 ? -x : x; }
inline float abs(float x) { return __builtin_fabsf(x); }
inline double abs(double x) { return __builtin_fabs(x); }

#endif

#define BLOCKJIT_MATH_1(name) BLOCKJIT_MATH(name, BLOCKJIT_REAL, BLOCKJIT_X, (x))
#define BLOCKJIT_MATH_2(name) BLOCKJIT_MATH(name, BLOCKJIT_REAL, BLOCKJIT_XY, (x, y))

// clang-format off
BLOCKJIT_MATH_1(acos) BLOCKJIT_MATH_1(acosh) BLOCKJIT_MATH_1(asin) BLOCKJIT_MATH_1(asinh)
BLOCKJIT_MATH_1(atan) BLOCKJIT_MATH_1(atanh) BLOCKJIT_MATH_1(cbrt) BLOCKJIT_MATH_1(ceil)
BLOCKJIT_MATH_1(cos) BLOCKJIT_MATH_1(cosh) BLOCKJIT_MATH_1(erf) BLOCKJIT_MATH_1(erfc)
BLOCKJIT_MATH_1(exp) BLOCKJIT_MATH_1(exp2) BLOCKJIT_MATH_1(expm1) BLOCKJIT_MATH_1(fabs)
BLOCKJIT_MATH_1(floor) BLOCKJIT_MATH_1(lgamma) BLOCKJIT_MATH_1(log) BLOCKJIT_MATH_1(log10)
BLOCKJIT_MATH_1(log1p) BLOCKJIT_MATH_1(log2) BLOCKJIT_MATH_1(logb) BLOCKJIT_MATH_1(nearbyint)
BLOCKJIT_MATH_1(rint) BLOCKJIT_MATH_1(round) BLOCKJIT_MATH_1(sin) BLOCKJIT_MATH_1(sinh)
BLOCKJIT_MATH_1(sqrt) BLOCKJIT_MATH_1(tan) BLOCKJIT_MATH_1(tanh) BLOCKJIT_MATH_1(tgamma)
BLOCKJIT_MATH_1(trunc)
BLOCKJIT_MATH_2(atan2) BLOCKJIT_MATH_2(copysign) BLOCKJIT_MATH_2(fdim) BLOCKJIT_MATH_2(fmax)
BLOCKJIT_MATH_2(fmin) BLOCKJIT_MATH_2(fmod) BLOCKJIT_MATH_2(hypot) BLOCKJIT_MATH_2(nextafter)
BLOCKJIT_MATH_2(pow) BLOCKJIT_MATH_2(remainder)
BLOCKJIT_MATH(fma, BLOCKJIT_REAL, BLOCKJIT_XYZ, (x, y, z))
BLOCKJIT_MATH(ldexp, BLOCKJIT_REAL, BLOCKJIT_X_INT, (x, y))
BLOCKJIT_MATH(scalbn, BLOCKJIT_REAL, BLOCKJIT_X_INT, (x, y))
BLOCKJIT_MATH(frexp, BLOCKJIT_REAL, BLOCKJIT_X_INT_POINTER, (x, y))
BLOCKJIT_MATH(modf, BLOCKJIT_REAL, BLOCKJIT_X_POINTER, (x, y))
BLOCKJIT_MATH(ilogb, BLOCKJIT_INT, BLOCKJIT_X, (x))
BLOCKJIT_MATH(lrint, BLOCKJIT_LONG, BLOCKJIT_X, (x))
BLOCKJIT_MATH(lround, BLOCKJIT_LONG, BLOCKJIT_X, (x))

namespace std {
using ::abs, ::isfinite, ::isinf, ::isnan, ::signbit;
}
// clang-format on

#ifndef M_PI
#define M_E 2.71828182845904523536
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.44269504088896340736
#define M_PI 3.14159265358979323846
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define M_2_SQRTPI 1.12837916709551257390
#endif
