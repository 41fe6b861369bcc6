#include <bit>
#include <functional>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

class SimWarp : public Simulator {
 protected:
  static constexpr int kThreads = 96;

  // The body returns an int, and sees its thread `t`, its `lane` and zeroed shared ints `s`.
  void expect(const std::string& body, const std::function<int(int)>& expected) {
    std::vector<int> wanted(kThreads);
    for (int t = 0; t < kThreads; ++t) wanted[t] = expected(t);
    for (const int sm : {80, 120}) {
      use(sm);
      const CUdeviceptr out = upload(std::vector<int>(kThreads));
      CUfunction kernel = load(R"(KERNEL k(int* out) {
        __shared__ __align__(16) int s[128];
        const int t = threadIdx.x, lane = t % 32;
        s[t] = 0;
        __syncthreads();
        out[t] = [&]() -> int {)" +
                               body + "}(); }");
      check(launch(kernel, {.threads = kThreads}, out));
      EXPECT_EQ(download<int>(out, kThreads), wanted) << body;
    }
  }
};

TEST_F(SimWarp, ShufflesStayInTheirSegment) {
  expect("return __shfl_up_sync(~0u, t, 3, 8);", [](int t) { return t % 8 >= 3 ? t - 3 : t; });
  expect("return __shfl_down_sync(~0u, t, 5, 16);", [](int t) { return t % 16 < 11 ? t + 5 : t; });
  expect("return __shfl_xor_sync(~0u, t, 21);", [](int t) { return t ^ 21; });
  expect("return __shfl_sync(~0u, t, 6, 4);", [](int t) { return t / 4 * 4 + 2; });
}

TEST_F(SimWarp, VotesAndReductionsCountOnlyTheirMembers) {
  expect("return __ballot_sync(0xFFu << lane / 8 * 8, t % 2);",
         [](int t) { return 0xAAU << t % 32 / 8 * 8; });
  expect("return __all_sync(~0u, t < 40) + 2 * __any_sync(~0u, t < 40);",
         [](int t) { return std::array{3, 2, 0}[t / 32]; });
  expect("return __reduce_add_sync(0xFFFFu << lane / 16 * 16, t);",
         [](int t) { return t / 16 * 256 + 120; });
  expect("return __reduce_min_sync(~0u, 40 - t);", [](int t) { return 9 - t / 32 * 32; });
}

TEST_F(SimWarp, LanesMeetAgainAfterLoopsOfDifferentLengths) {
  expect("for (int i = 0; i < t; ++i) atomicAdd(s + t, 2); return __shfl_xor_sync(~0u, s[t], 31);",
         [](int t) { return 2 * (t ^ 31); });
}

TEST_F(SimWarp, LanesMeetAtDifferentWarpBarriers) {
  expect(R"(asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; @p bra odd;"
                         "bar.warp.sync -1; bra done;"
                         "odd: st.u32 [%1], 7; bar.warp.sync -1; done: }"
                         :: "r"(t % 2), "l"(s + t) : "memory");
            return s[t | 1];)",
         [](int) { return 7; });
}

TEST_F(SimWarp, ABarrierDoesNotWaitForThreadsThatExited) {
  expect(R"(if (t >= 40) asm volatile("exit;"); s[t] = t; __syncthreads(); return s[39 - t];)",
         [](int t) { return t < 40 ? 39 - t : 0; });
}

TEST_F(SimWarp, ANamedBarrierJoinsAProducerAndAConsumer) {
  expect(R"(if (t < 32) { s[t] = t; asm volatile("bar.arrive 1, 64;" ::: "memory"); }
            if (t < 64) return 0;
            asm volatile("bar.sync 1, 64;" ::: "memory");
            return s[lane];)",
         [](int t) { return t < 64 ? 0 : t - 64; });
}

TEST_F(SimWarp, ABarrierReducesOverTheBlock) {
  expect(R"(return __syncthreads_count(t % 3 == 0) + 100 * __syncthreads_or(t == 70) +
                   1000 * __syncthreads_and(t != 70);)",
         [](int) { return 132; });
}

TEST_F(SimWarp, APollingThreadLetsTheWriterRun) {
  expect(R"(if (lane >= 2) return -1;
            volatile int* turn = s;
            while (*turn != 5 - t / 32 * 2 - lane) {}
            return atomicAdd(s, 1);)",
         [](int t) { return t % 32 >= 2 ? -1 : 5 - t / 32 * 2 - t % 32; });
}

TEST_F(SimWarp, AtomicsSeeEveryThread) {
  expect(R"(atomicAdd(s, t); atomicMax(s + 1, t - 5); atomicMin(s + 2, -t); atomicExch(s + 3, 9);
            atomicAdd((float*)s + 4, 0.5f); atomicInc((unsigned*)s + 5, 9);
            __threadfence(); __syncthreads();
            return s[t % 6];)",
         [](int t) { return std::array{4560, 90, -95, 9, std::bit_cast<int>(48.0F), 6}[t % 6]; });
}

TEST_F(SimWarp, SwitchesTablesAndLocalArraysWork) {
  expect(R"(static const int table[3] = {5, 6, 7};
            int own[4] = {t, 2 * t, 3 * t, 4 * t};
            switch (t % 6) {
              case 0: return table[t / 32];
              case 1: return own[t % 4];
              case 2: return atomicAdd(s + t, 1);
              case 3: return atomicExch(s + t, 1) + 3;
              case 4: return *(t < 50 ? s + t : own + t % 2);
              default: return -1;
            })",
         [](int t) {
           return std::array{5 + t / 32, t * (t % 4 + 1), 0, 3, t < 50 ? 0 : t, -1}[t % 6];
         });
}

TEST_F(SimWarp, AnIndexedBranchSplitsTheLanes) {
  expect(R"(int r = 0;
            asm volatile("{ list: .branchtargets two, one, none; brx.idx %1, list;"
                         "two: add.s32 %0, %0, 1; one: add.s32 %0, %0, 1; none: }"
                         : "+r"(r) : "r"(t % 3));
            return __shfl_xor_sync(~0u, r, 1);)",
         [](int t) { return 2 - (t ^ 1) % 3; });
}

TEST_F(SimWarp, ATransposedLdmatrixGivesColumns) {
  expect(R"(if (t < 64) ((short*)s)[t] = t;
            __syncthreads();
            int r;
            asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.b16 {%0}, [%1];"
                         : "=r"(r) : "l"(s + lane % 8 * 4) : "memory");
            return r;)",
         [](int t) {
           const int first = t % 4 * 16 + t % 32 / 4;
           return (first + 8) << 16 | first;
         });
}

TEST_F(SimWarp, AShortCopyIsFilledWithZeros) {
  expect(R"(out[t] = 0x44332211;
            asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2; cp.async.wait_all;"
                :: "r"((unsigned)__cvta_generic_to_shared(s + t)), "l"(out + t), "r"(t % 5) : "memory");
            return s[t];)",
         [](int t) { return std::array{0, 0x11, 0x2211, 0x332211, 0x44332211}[t % 5]; });
}

}  // namespace
}  // namespace cuda_sim::test
