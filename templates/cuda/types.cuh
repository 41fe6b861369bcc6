// What every CUDA template uses. codegen/cuda/ makes one program of the enum `Type`, this file, the
// constants of one spec, and the templates that the op needs, in that order. A template includes
// only headers from templates/common/, and each of those is pasted in once.

#include "templates/common/arguments.hpp"
#include "templates/common/float_bits.hpp"
#include "templates/common/format.hpp"

#define INLINE __device__ __forceinline__

using namespace blockjit::common;

__host__ __device__ constexpr i64 common_divisor(i64 first, i64 second) {
  return second == 0 ? first : common_divisor(second, first % second);
}

// A stage's tasks are dealt out to however many blocks the runtime launched for this card.
#define FOR_EACH_TASK(task, tasks) for (i64 task = blockIdx.x; task < (tasks); task += gridDim.x)
