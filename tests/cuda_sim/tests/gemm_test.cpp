#include <cmath>
#include <random>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

// C = A * B^T in 32x32 tiles, with four warps and two stages. A stage holds 64 bytes of each row.
// Defining a macro plants a fault.
constexpr const char* kSource = R"(
struct Args { const char* a; const char* b; float* c; int m, n, row_bytes; };
KERNEL __launch_bounds__(128) k(Args p) {
  __shared__ __align__(16) char tiles[2][2][32][64];
  const int t = threadIdx.x, lane = t % 32, warp_m = t / 64 * 16, warp_n = t / 32 % 2 * 16;
  const int across = (p.n + 31) / 32, m0 = blockIdx.x / across * 32, n0 = blockIdx.x % across * 32;
  auto shared = [](void* x) { return (unsigned)__cvta_generic_to_shared(x); };
  auto fetch = [&](int step) {
    for (int side = 0; side < 2 && step * 64 < p.row_bytes; ++side) {
      const int row = (side ? n0 : m0) + t / 4;
#ifdef NO_EDGE_CHECK
      const int size = 16;
#else
      const int size = row < (side ? p.n : p.m) ? 16 : 0;
#endif
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::
          "r"(shared(&tiles[step % 2][side][t / 4][t % 4 * 16])),
          "l"((side ? p.b : p.a) + row * p.row_bytes + step * 64 + t % 4 * 16), "r"(size) : "memory");
    }
    asm volatile("cp.async.commit_group;");
  };
  float c[2][4] = {};
  fetch(0);
  for (int step = 0; step * 64 < p.row_bytes; ++step) {
    fetch(step + 1);
#ifdef SHORT_WAIT
    asm volatile("cp.async.wait_group 2;" ::: "memory");
#elif !defined(NO_WAIT)
    asm volatile("cp.async.wait_group 1;" ::: "memory");
#endif
#ifndef NO_BARRIER_BEFORE_READING
    __syncthreads();
#endif
    for (int at = 0; at < 64; at += 32) {
      unsigned x[2][4];
      for (int side = 0; side < 2; ++side) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
            : "=r"(x[side][0]), "=r"(x[side][1]), "=r"(x[side][2]), "=r"(x[side][3])
            : "r"(shared(&tiles[step % 2][side][(side ? warp_n : warp_m) + lane % 16]
                               [at + lane / 16 * 16])) : "memory");
      }
#ifdef SWAPPED
      const unsigned second = x[0][2], third = x[0][1];
#else
      const unsigned second = x[0][1], third = x[0][2];
#endif
      for (int j = 0; j < 2; ++j) {
        asm volatile("mma.sync.aligned." MMA ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
            : "r"(x[0][0]), "r"(second), "r"(third), "r"(x[0][3]), "r"(x[1][j]), "r"(x[1][j + 2]));
      }
    }
#ifndef NO_BARRIER_BEFORE_REUSE
    __syncthreads();
#endif
  }
  for (int i = 0; i < 8; ++i) {
    const int row = m0 + warp_m + lane / 4 + i % 4 / 2 * 8;
    const int col = n0 + warp_n + i / 4 * 8 + lane % 4 * 2 + i % 2;
    if (row < p.m && col < p.n) p.c[row * p.n + col] = c[i / 4][i % 4];
  }
})";

struct Element {
  const char* mma;
  int bytes;
  std::array<uint16_t, 4> codes;  // Of 0, 1, 2 and 3.
};
constexpr Element kBf16{"m16n8k16.row.col.f32.bf16.bf16", 2, {0, 0x3F80, 0x4000, 0x4040}};
constexpr Element kF16{"m16n8k16.row.col.f32.f16.f16", 2, {0, 0x3C00, 0x4000, 0x4200}};
constexpr Element kE4m3{"m16n8k32.row.col.f32.e4m3.e4m3", 1, {0, 0x38, 0x40, 0x44}};

class SimGemm : public Simulator {
 protected:
  static constexpr int kM = 130;
  static constexpr int kN = 200;
  static constexpr int kK = 512;

  void start(const Element& element, const std::string& fault) {
    CUfunction kernel =
        load("#define " + fault + "\n#define MMA \"" + element.mma + "\"\n" + kSource);
    c_ = allocate(kM * kN * sizeof(float));
    const struct {
      CUdeviceptr a, b, c;
      int m, n, row_bytes;
    } args{make(element, kM, a_), make(element, kN, b_), c_, kM, kN, kK * element.bytes};
    check(launch(kernel, {.blocks = 5 * 7, .threads = 128}, args));
  }

  int wrong_results(const Element& element, const std::string& fault = "NO_FAULT") {
    start(element, fault);
    const std::vector<float> c = download<float>(c_, kM * kN);
    int wrong = 0;
    for (int i = 0; i < kM * kN; ++i) {
      const int* a = &a_[i / kN * kK];
      const int* b = &b_[i % kN * kK];
      int sum = 0;
      for (int k = 0; k < kK; ++k) sum += a[k] * b[k];
      wrong += c[i] != static_cast<float>(sum);
    }
    return wrong;
  }

  // The values show the fault by themselves, and the race check names it.
  void expect_wrong_results_and_a_race(const std::string& fault) {
    {
      const Setting unchecked("CUDA_SIM_RACES", "0");
      EXPECT_GT(wrong_results(kBf16, fault), 0);
    }
    start(kBf16, fault);
    EXPECT_THAT(synchronize().message, testing::HasSubstr("a race"));
  }

 private:
  CUdeviceptr make(const Element& element, int rows, std::vector<int>& values) {
    values.resize(rows * kK);
    std::vector<uint8_t> bytes;
    for (int& value : values) {
      value = static_cast<int>(random_() % 7) - 3;
      const int code = element.codes[std::abs(value)] | (value < 0) << (8 * element.bytes - 1);
      for (int i = 0; i < element.bytes; ++i) bytes.push_back(code >> (8 * i));
    }
    return upload(bytes);
  }

  std::mt19937 random_{1};
  std::vector<int> a_;
  std::vector<int> b_;
  CUdeviceptr c_ = 0;
};

TEST_F(SimGemm, Bf16IsExactOnOldAndNewTargets) {
  for (const int sm : {80, 90, 100, 121}) {
    use(sm);
    EXPECT_EQ(wrong_results(kBf16), 0) << sm;
  }
}

TEST_F(SimGemm, F16IsExact) { EXPECT_EQ(wrong_results(kF16), 0); }

TEST_F(SimGemm, E4m3IsExact) {
  for (const int sm : {89, 120}) {
    use(sm);
    EXPECT_EQ(wrong_results(kE4m3), 0) << sm;
  }
}

TEST_F(SimGemm, AMissingBarrierBeforeReadingGivesWrongResults) {
  expect_wrong_results_and_a_race("NO_BARRIER_BEFORE_READING");
}

TEST_F(SimGemm, AMissingBarrierBeforeReusingAStageGivesWrongResults) {
  expect_wrong_results_and_a_race("NO_BARRIER_BEFORE_REUSE");
}

TEST_F(SimGemm, AMissingWaitGivesWrongResults) { expect_wrong_results_and_a_race("NO_WAIT"); }

TEST_F(SimGemm, WaitingForOneGroupTooFewGivesWrongResults) {
  expect_wrong_results_and_a_race("SHORT_WAIT");
}

TEST_F(SimGemm, SwappedOperandsGiveWrongResults) { EXPECT_GT(wrong_results(kBf16, "SWAPPED"), 0); }

TEST_F(SimGemm, ACopyPastTheLastRowFaults) {
  start(kBf16, "NO_EDGE_CHECK");
  const Outcome outcome = synchronize();
  EXPECT_EQ(outcome.code, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_THAT(outcome.message, testing::HasSubstr("cp.async.cg"));
}

}  // namespace
}  // namespace cuda_sim::test
