#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Each;
using testing::HasSubstr;
using testing::IsNan;

class SimFault : public Simulator {
 protected:
  // Runs a body that sees `char* p`, which has 100 bytes, and `int n`.
  Outcome run(const std::string& body, int n, const Shape& shape = {}) {
    check(launch(load("KERNEL k(char* p, int n) {" + body + "}"), shape, allocate(100), n));
    return synchronize();
  }

  void expect_last_valid_index(const std::string& source, int last, const Shape& shape = {}) {
    CUfunction kernel = load(source);
    check(launch(kernel, shape, allocate(100), last));
    ASSERT_EQ(synchronize().code, CUDA_SUCCESS);
    check(launch(kernel, shape, allocate(100), last + 1));
    EXPECT_EQ(synchronize().code, CUDA_ERROR_ILLEGAL_ADDRESS);
  }

  static Outcome load_instruction(const std::string& text) {
    return try_load(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() {\n.reg .b32 r; .reg .b16 h;\n" +
        text + "\n}");
  }
};

TEST_F(SimFault, AReadPastTheEndNamesTheKernelBlockThreadAndLine) {
  const Outcome outcome = run("p[0] = p[blockIdx.x * n + threadIdx.x];", 69, {.blocks = 2});
  EXPECT_EQ(outcome.code, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_THAT(outcome.message,
              AllOf(HasSubstr("kernel k, block (1, 0, 0), thread (31, 0, 0)"),
                    ContainsRegex("PTX line [0-9]+ `ld.global"),
                    HasSubstr("offset 100 of an allocation, which has 100 bytes")));
}

TEST_F(SimFault, AWriteBeforeTheStartFaults) {
  EXPECT_THAT(run("p[n] = 0;", -1).message, AllOf(HasSubstr("write"), HasSubstr("offset -1 ")));
}

TEST_F(SimFault, AVectorThatIsPartlyOutsideFaults) {
  expect_last_valid_index("KERNEL k(int4* p, int n) { p[0] = p[n]; }", 5);
}

TEST_F(SimFault, ASharedArrayDoesNotRunIntoTheNext) {
  expect_last_valid_index(R"(KERNEL k(char* p, int n) {
    __shared__ volatile char a[8], b[8];
    a[n] = 1; b[n / 2] = 2; *p = a[0] + b[0]; })",
                          7);
}

TEST_F(SimFault, DynamicSharedMemoryEndsWhereTheLaunchSays) {
  expect_last_valid_index("KERNEL k(char* p, int n) { extern __shared__ char s[]; *p = s[n]; }", 40,
                          {.shared = 41});
}

TEST_F(SimFault, LocalMemoryHasBounds) {
  expect_last_valid_index("KERNEL k(char* p, int n) { volatile int a[8]; a[n] = 1; *p = a[0]; }",
                          7);
}

TEST_F(SimFault, ConstantMemoryHasBounds) {
  expect_last_valid_index("__constant__ char c[5]; KERNEL k(char* p, int n) { *p = c[n]; }", 4);
}

TEST_F(SimFault, ParametersHaveBounds) {
  expect_last_valid_index(R"(struct S { char* p; };
    KERNEL k(const __grid_constant__ S s, int n) { *s.p = ((const char*)&s)[n]; })",
                          7);
}

TEST_F(SimFault, AMisalignedGlobalVectorFaults) {
  EXPECT_EQ(run("*(int4*)p = *(int4*)(p + n);", 32).code, CUDA_SUCCESS);
  const Outcome outcome = run("*(int4*)p = *(int4*)(p + n);", 40);
  EXPECT_EQ(outcome.code, CUDA_ERROR_MISALIGNED_ADDRESS);
  EXPECT_THAT(outcome.message, HasSubstr("not a multiple of 16"));
}

TEST_F(SimFault, AMisalignedSharedWordFaults) {
  EXPECT_EQ(run("extern __shared__ char s[]; *(int*)p = *(int*)(s + n);", 2, {.shared = 64}).code,
            CUDA_ERROR_MISALIGNED_ADDRESS);
}

TEST_F(SimFault, AHostPointerFaults) {
  int host = 0;
  check(launch(load("KERNEL k(int* p) { *p = 1; }"), {}, &host));
  EXPECT_THAT(synchronize().message, HasSubstr("host"));
  EXPECT_EQ(host, 0);
}

TEST_F(SimFault, AnotherDevicesMemoryFaults) {
  const CUdeviceptr foreign = allocate(4);
  use(89);
  allocate(4);
  check(launch(load("KERNEL k(int* p) { *p = 1; }"), {}, foreign));
  EXPECT_EQ(synchronize().code, CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(SimFault, FreedMemoryFaults) {
  const CUdeviceptr freed = allocate(4);
  check(cuMemFree(freed));
  allocate(4);
  check(launch(load("KERNEL k(int* p) { *p = 1; }"), {}, freed));
  EXPECT_EQ(synchronize().code, CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(SimFault, TheHostCannotDereferenceADevicePointer) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto* pointer = std::bit_cast<volatile char*>(allocate(4));
  EXPECT_DEATH(*pointer = 1, "");
}

TEST_F(SimFault, AFaultSticksToItsContextOnly) {
  EXPECT_EQ(run("__trap();", 0).code, CUDA_ERROR_LAUNCH_FAILED);
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
  use(89);
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_SUCCESS);
}

TEST_F(SimFault, FreshMemoryAndRegistersAreNan) {
  const CUdeviceptr out = upload(std::vector<float>(8));
  CUfunction kernel = load(R"(KERNEL k(float* out, float* fresh, int zero) {
    __shared__ volatile float s[1];
    volatile float local[4];
    out += 4 * blockIdx.x;
    out[0] = *fresh; out[1] = s[zero]; out[2] = local[zero];
    asm("{ .reg .f32 unset; mov.f32 %0, unset; }" : "=f"(out[3]));
    s[0] = local[0] = 1; })");
  check(launch(kernel, {.blocks = 2, .threads = 1}, out, allocate(4), 0));
  EXPECT_THAT(download<float>(out, 8), Each(IsNan()));
}

TEST_F(SimFault, WarpsAtDifferentBarriersDeadlock) {
  const Outcome outcome =
      run(R"(if (threadIdx.x < n) asm volatile("bar.sync 1;"); else asm volatile("bar.sync 2;");)",
          32, {.threads = 64});
  EXPECT_EQ(outcome.code, CUDA_ERROR_LAUNCH_TIMEOUT);
  EXPECT_THAT(outcome.message,
              AllOf(HasSubstr("deadlock"), HasSubstr("barrier 1"), HasSubstr("barrier 2")));
}

TEST_F(SimFault, AShuffleThatSomeMembersSkipDeadlocks) {
  const Outcome outcome =
      run("if (threadIdx.x < n) *p = __shfl_sync(~0u, *p, 0); __syncthreads(); p[1] = 0;", 16);
  EXPECT_THAT(outcome.message, AllOf(HasSubstr("deadlock"), HasSubstr("lanes 0xffff0000")));
}

TEST_F(SimFault, PollingForAWriteThatNeverComesIsADeadlock) {
  EXPECT_EQ(run("while (*(volatile char*)p != n) {}", 1).code, CUDA_ERROR_LAUNCH_TIMEOUT);
}

TEST_F(SimFault, AMatrixInstructionNeedsAWholeWarp) {
  const Outcome outcome = run(R"(__shared__ int4 s[8];
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(*(int*)p) : "l"(s));)",
                              0, {.threads = 16});
  EXPECT_EQ(outcome.code, CUDA_ERROR_ILLEGAL_INSTRUCTION);
}

TEST_F(SimFault, WarpsAndBlocksRunInVaryingOrders) {
  CUfunction kernel = load(R"(KERNEL k(int* first) {
    atomicCAS(first, -1, blockIdx.x * 2 + threadIdx.x / 32); })");
  std::set<int> winners;
  for (int i = 0; i < 100; ++i) {
    const CUdeviceptr first = upload<int>({-1});
    check(launch(kernel, {.blocks = 2, .threads = 64}, first));
    winners.insert(download<int>(first, 1)[0]);
  }
  EXPECT_THAT(winners, testing::ElementsAre(0, 1, 2, 3));
}

TEST_F(SimFault, AnUnknownInstructionIsNamed) {
  const Outcome outcome =
      try_load(compile("KERNEL k(float* p) { *p = __dp4a(int(p[0]), int(p[1]), 0); }"));
  EXPECT_EQ(outcome.code, CUDA_ERROR_INVALID_PTX);
  EXPECT_THAT(outcome.message, HasSubstr("unknown instruction dp4a.s32.s32"));
}

TEST_F(SimFault, AnUnknownModifierIsNamed) {
  EXPECT_EQ(load_instruction("add.f32 r, r, r;").code, CUDA_SUCCESS);
  EXPECT_THAT(load_instruction("add.sat.f32 r, r, r;").message,
              HasSubstr("PTX line 6: unknown modifier .sat in add.sat.f32"));
}

TEST_F(SimFault, AnExtraOperandIsRefused) {
  EXPECT_THAT(load_instruction("max.f32 r, r, r, r;").message, HasSubstr("too many operands"));
}

TEST_F(SimFault, Fp8InstructionsNeedSm89) {
  EXPECT_THAT(load_instruction("cvt.rn.f16x2.e4m3x2 r, h;").message, HasSubstr("sm_89"));
}

}  // namespace
}  // namespace cuda_sim::test
