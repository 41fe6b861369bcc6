#pragma once

#include <string>

namespace cuda_sim {

// The PTX in a cubin or a PTX image, if a device of this SM and this driver version can load it.
std::string loadable_ptx(const void* image, int device_sm, int driver_version);

}  // namespace cuda_sim
