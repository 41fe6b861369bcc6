#include <cstdlib>
#include <iostream>
#include <thread>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kEmpty = "KERNEL k() {}";

// cuInit reads the environment once, so these tests print from a new process.
template <class F>
void expect_in_new_process(F print, const char* expected) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto child = [&] {
    for (const char* name : {"CUDA_SIM_DEVICES", "CUDA_SIM_SMS", "CUDA_SIM_DRIVER"}) unsetenv(name);
    print();
    std::_Exit(0);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), HasSubstr(expected));
}

const char* name_of(CUresult result) {
  const char* name = nullptr;
  check(cuGetErrorName(result, &name));
  return name;
}

void start_first_device() {
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
}

int attribute(CUdevice_attribute which, CUdevice device) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, which, device));
  return value;
}

TEST(SimStart, NothingWorksBeforeInit) {
  int count = 0;
  expect_in_new_process([&] { std::cerr << name_of(cuDeviceGetCount(&count)); },
                        "CUDA_ERROR_NOT_INITIALIZED");
}

TEST(SimStart, AnEmptyListMeansNoDevice) {
  const auto print = [] {
    setenv("CUDA_SIM_DEVICES", "", 1);
    std::cerr << name_of(cuInit(0));
  };
  expect_in_new_process(print, "CUDA_ERROR_NO_DEVICE");
}

TEST(SimStart, TheEnvironmentDescribesTheDevices) {
  const auto print = [] {
    setenv("CUDA_SIM_DEVICES", "80,103", 1);
    setenv("CUDA_SIM_SMS", "7", 1);
    setenv("CUDA_SIM_DRIVER", "12080", 1);
    int count = 0;
    int version = 0;
    std::array<char, 64> name{};
    check(cuInit(0));
    check(cuDeviceGetCount(&count));
    check(cuDriverGetVersion(&version));
    check(cuDeviceGetName(name.data(), name.size(), 1));
    std::cerr << count << ' ' << version << ' '
              << attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 1) << '.'
              << attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 1) << ' '
              << attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1) << ' ' << name.data();
  };
  expect_in_new_process(print, "2 12080 10.3 7 simulated");
}

TEST(SimStart, AnOlderDriverRefusesNewerCode) {
  const auto print = [] {
    setenv("CUDA_SIM_DRIVER", "12080", 1);
    start_first_device();
    CUmodule module = nullptr;
    const CUresult cubin = cuModuleLoadData(&module, compile(kEmpty).data());
    const CUresult ptx = cuModuleLoadData(&module, compile(kEmpty, "compute_80").data());
    std::cerr << name_of(cubin) << ' ' << name_of(ptx);
  };
  expect_in_new_process(print, "CUDA_ERROR_INVALID_IMAGE CUDA_ERROR_UNSUPPORTED_PTX_VERSION");
}

class SimDriver : public Simulator {
 protected:
  std::vector<int> sms_that_load(const std::string& arch, CUresult refusal) {
    const std::string image = compile(kEmpty, arch);
    std::vector<int> sms;
    for (const int sm : kSms) {
      use(sm);
      const CUresult result = try_load(image).code;
      EXPECT_THAT(result, testing::AnyOf(CUDA_SUCCESS, refusal));
      if (result == CUDA_SUCCESS) sms.push_back(sm);
    }
    return sms;
  }
};

TEST_F(SimDriver, ADeviceBeyondTheListIsRefused) {
  CUdevice device = 0;
  EXPECT_EQ(cuDeviceGet(&device, kSms.size() - 1), CUDA_SUCCESS);
  EXPECT_EQ(cuDeviceGet(&device, kSms.size()), CUDA_ERROR_INVALID_DEVICE);
}

TEST_F(SimDriver, ANewThreadHasNoContext) {
  CUdeviceptr address = 0;
  std::thread([&] { EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT); }).join();
}

TEST_F(SimDriver, PopRestoresTheEarlierContext) {
  CUcontext context = nullptr;
  check(cuCtxPushCurrent(context_of(90)));
  check(cuCtxPopCurrent(&context));
  EXPECT_EQ(context, context_of(90));
  check(cuCtxGetCurrent(&context));
  EXPECT_EQ(context, context_of(80));
  check(cuCtxPopCurrent(&context));
  EXPECT_EQ(cuCtxPopCurrent(&context), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(SimDriver, TheLastReleaseDestroysTheContextAndItsFunctions) {
  CUfunction kernel = load(kEmpty);
  check(cuDevicePrimaryCtxRelease(0));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  start_first_device();
  EXPECT_EQ(launch(kernel, {}), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(SimDriver, AFunctionOrStreamOfAnotherContextIsRefused) {
  CUfunction foreign = load(kEmpty);
  CUstream foreign_stream = make_stream();
  use(89);
  CUfunction kernel = load(kEmpty);
  EXPECT_EQ(launch(foreign, {}), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(launch(kernel, {.stream = foreign_stream}), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(launch(kernel, {.stream = make_stream()}), CUDA_SUCCESS);
}

TEST_F(SimDriver, ACubinLoadsOnlyInItsFamily) {
  EXPECT_THAT(sms_that_load("sm_80", CUDA_ERROR_NO_BINARY_FOR_GPU), ElementsAre(80, 89));
  EXPECT_THAT(sms_that_load("sm_89", CUDA_ERROR_NO_BINARY_FOR_GPU), ElementsAre(89));
  EXPECT_THAT(sms_that_load("sm_100f", CUDA_ERROR_NO_BINARY_FOR_GPU), ElementsAre(100, 103));
  EXPECT_THAT(sms_that_load("sm_120a", CUDA_ERROR_NO_BINARY_FOR_GPU), ElementsAre(120));
}

TEST_F(SimDriver, PtxLoadsOnLaterDevicesUnlessItIsSpecific) {
  EXPECT_THAT(sms_that_load("compute_100", CUDA_ERROR_INVALID_PTX),
              ElementsAre(100, 103, 120, 121));
  EXPECT_THAT(sms_that_load("compute_90a", CUDA_ERROR_INVALID_PTX), ElementsAre(90));
}

TEST_F(SimDriver, GarbageIsAnInvalidImage) {
  EXPECT_EQ(try_load("garbage").code, CUDA_ERROR_INVALID_IMAGE);
  EXPECT_EQ(try_load("\177ELF" + std::string(100, 'x')).code, CUDA_ERROR_INVALID_IMAGE);
}

TEST_F(SimDriver, ACubinWithNoPtxAsksForLineInfo) {
  EXPECT_THAT(try_load(compile(kEmpty, "sm_80", false)).message, HasSubstr("-lineinfo"));
}

TEST_F(SimDriver, AMissingKernelIsNotFound) {
  CUfunction kernel = load(kEmpty);
  EXPECT_EQ(cuModuleGetFunction(&kernel, last_module, "other"), CUDA_ERROR_NOT_FOUND);
}

TEST_F(SimDriver, AnUnloadedModulesFunctionIsRefused) {
  CUfunction kernel = load(kEmpty);
  EXPECT_EQ(cuFuncLoad(kernel), CUDA_SUCCESS);
  check(cuModuleUnload(last_module));
  EXPECT_EQ(launch(kernel, {}), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(SimDriver, SharedMemoryOver48KibNeedsTheOptIn) {
  CUfunction kernel = load("KERNEL k() { __shared__ volatile char s[1024]; s[threadIdx.x] = 0; }");
  EXPECT_EQ(launch(kernel, {.shared = 47 * 1024}), CUDA_SUCCESS);
  EXPECT_EQ(launch(kernel, {.shared = 47 * 1024 + 1}), CUDA_ERROR_INVALID_VALUE);
  check(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60000));
  EXPECT_EQ(launch(kernel, {.shared = 60000}), CUDA_SUCCESS);
  EXPECT_EQ(launch(kernel, {.shared = 60001}), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(SimDriver, TheOptInStopsAtEachSmsMaximum) {
  constexpr std::array kKib{163, 163, 99, 227, 227, 227, 99, 99};
  for (size_t i = 0; i < kSms.size(); ++i) {
    use(kSms[i]);
    CUfunction kernel = load(kEmpty);
    const int most = kKib[i] * 1024;
    constexpr auto kOptIn = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    EXPECT_EQ(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, i), most);
    EXPECT_EQ(cuFuncSetAttribute(kernel, kOptIn, most), CUDA_SUCCESS);
    EXPECT_EQ(cuFuncSetAttribute(kernel, kOptIn, most + 1), CUDA_ERROR_INVALID_VALUE);
  }
}

TEST_F(SimDriver, GridsAndBlocksHaveLimits) {
  CUfunction kernel = load(kEmpty);
  const auto start = [&](unsigned grid_y, unsigned block_x, unsigned block_z) {
    return cuLaunchKernel(kernel, 1, grid_y, 1, block_x, 1, block_z, 0, nullptr, nullptr, nullptr);
  };
  EXPECT_EQ(start(65535, 16, 64), CUDA_SUCCESS);
  EXPECT_EQ(start(65536, 1, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(start(0, 1, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(start(1, 1, 65), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(start(1, 17, 64), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(SimDriver, LaunchBoundsAreEnforced) {
  CUfunction kernel = load("KERNEL __launch_bounds__(64) k() {}");
  EXPECT_EQ(launch(kernel, {.threads = 64}), CUDA_SUCCESS);
  EXPECT_EQ(launch(kernel, {.threads = 65}), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(SimDriver, CopiesAndFreesMustMatchAnAllocation) {
  const CUdeviceptr address = allocate(8);
  std::array<char, 9> host{};
  EXPECT_EQ(cuMemcpyHtoD(address, host.data(), 9), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoH(host.data(), address + 1, 8), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD8(address, 0, 9), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(address + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(address), CUDA_SUCCESS);
  EXPECT_EQ(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace cuda_sim::test
