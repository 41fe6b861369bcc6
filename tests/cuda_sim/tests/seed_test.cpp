#include <algorithm>
#include <set>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

class SimSeed : public Simulator {
 protected:
  // Each warp notes its letter before and after a barrier. The seed is read once, so this runs in
  // a new process.
  // NOLINTNEXTLINE(readability-function-cognitive-complexity): that of GoogleTest's macro.
  std::string order_with(int seed) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const Setting setting("CUDA_SIM_SEED", std::to_string(seed));
    std::string order;
    const auto keep = [&](const std::string& text) { return !(order = text).empty(); };
    EXPECT_EXIT(print_order(), testing::ExitedWithCode(0), testing::Truly(keep));
    return order;
  }

 private:
  [[noreturn]] void print_order() {
    const CUdeviceptr letters = upload(std::vector<char>(17));
    CUfunction kernel = load(R"(KERNEL k(char* letters, int* next) {
      for (int i = 0; i < 2; ++i) {
        if (threadIdx.x % 32 == 0) letters[atomicAdd(next, 1)] = 'a' + threadIdx.x / 32;
        __syncthreads();
      } })");
    check(launch(kernel, {.threads = 256}, letters, upload<int>({0})));
    std::fputs(download<char>(letters, 17).data(), stderr);
    std::_Exit(0);
  }
};

TEST_F(SimSeed, ASeedGivesItsOwnOrderOfWarpsAfterEachBarrier) {
  std::set<std::string> orders;
  std::string last;
  for (const int seed : {1, 2, 3}) {
    last = order_with(seed);
    orders.insert({last.substr(0, 8), last.substr(std::min<size_t>(last.size(), 8))});
  }
  EXPECT_EQ(order_with(3), last);
  EXPECT_EQ(orders.size(), 6);
  for (const std::string& order : orders) {
    EXPECT_TRUE(std::ranges::is_permutation(order, std::string("abcdefgh"))) << order;
  }
}

}  // namespace
}  // namespace cuda_sim::test
