#pragma once

// The build includes this first in every file. All else is hidden, so the library exports only what
// cuda.h declares. Its macros give the definitions their versioned names, such as cuMemAlloc_v2.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
