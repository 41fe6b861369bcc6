#pragma once

#include <blockjit/target.hpp>

namespace blockjit::measure {

/// A loop that keeps one thread's multiply units full, for some tens of microseconds.
struct MultiplyLoop {
  void (*run)();
  double flops;
};

/// The quickest on this CPU of those that a target's vector registers allow: f32 multiply-adds, or
/// dot products of bf16. Integers and AMX's tiles can be quicker still.
MultiplyLoop multiply_peak(Target target);

}  // namespace blockjit::measure
