// How a call's work is shared among many threads. These count tasks, and time nothing.

#include <omp.h>

#include <numeric>
#include <set>

#include "codegen/plan.hpp"
#include "codegen/sizes.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/cpu/team_credit.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/host.hpp"

namespace blockjit::test {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr std::array kFastTargets{"avx2", "avx512", "avx512_bf16", "amx"};

/// One call's last stage, with the work of each of its tasks.
struct Multiplies {
  /// A stage's name ends with its tasks' rows, their columns, and their part of K if that is split.
  Multiplies(const Route& route, const GemmSpec& spec, std::int64_t m) {
    const Stage& stage = route.stages.back();
    std::array<std::int64_t, 3> size{0, 0, spec.k};
    std::istringstream text(stage.symbol.substr(stage.symbol.rfind('_') + 1));
    for (std::size_t i = 0; i < (route.splits_k ? 3 : 2); ++i) (text >> size.at(i)).ignore();
    for (std::int64_t row = 0; row < m; row += size[0]) {
      for (std::int64_t col = 0; col < spec.n; col += size[1]) {
        for (std::int64_t k = 0; k < spec.k; k += size[2]) {
          tasks.push_back(std::min(m - row, size[0]) * std::min(spec.n - col, size[1]) *
                          std::min(spec.k - k, size[2]));
        }
      }
    }
    EXPECT_EQ(std::ssize(tasks), stage.tasks(m));
  }

  /// The most that one thread gets, if tasks are dealt out as threads come free.
  [[nodiscard]] std::int64_t longest(int threads) const {
    std::vector<std::int64_t> busy(threads);
    for (const std::int64_t task : tasks) *std::ranges::min_element(busy) += task;
    return std::ranges::max(busy);
  }

  std::vector<std::int64_t> tasks;
};

const Variant& variant_at(const Plan& plan, std::int64_t m) {
  const auto bucket =
      std::ranges::find_if(plan.buckets, [&](const Bucket& one) { return m <= one.m.max; });
  return plan.variants[bucket->variant];
}

/// The share of the threads' time that goes to the call's multiplies.
double busy_share(const Plan& plan, const GemmSpec& spec, std::int64_t m, int threads) {
  const Route& route = variant_at(plan, m).route(RouteName::packed, m, threads);
  return static_cast<double>(m * spec.n * spec.k) / threads /
         static_cast<double>(Multiplies(route, spec, m).longest(threads));
}

// The finest split does nearly half as much work again, so it is worth taking only below two
// thirds. Where there is too little for every thread, tasks must be as small as they come: a vector
// of columns by 16 rows, or AMX's 32 by 32.
TEST(WorkSplit, KeepsFrom2To128ThreadsBusy) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  for (const char* target : kFastTargets) {
    for (const std::int64_t n : {128, 576, 2112, 5120, 17408}) {
      for (const char* formats : {"a=bf16 b=e4m3:128x128", "a=f32 b=mxfp4", "a=nvfp4 b=nvfp4"}) {
        const Spec spec =
            Spec::parse("gemm k=7168 out=bf16 n=" + std::to_string(n) + " " + formats);
        const Plan plan = make_plan(spec, Target(target), Chip{});
        for (const std::int64_t m : {1, 4, 16, 64, 65, 200, 512}) {
          const bool has_tiles = variant_at(plan, m).name.starts_with("tile");
          const std::int64_t pieces =
              has_tiles ? ceil_div(m, 32) * ceil_div(n, 32) : ceil_div(m, 16) * ceil_div(n, 16);
          for (const int threads : {2, 3, 4, 8, 16, 24, 32, 48, 64, 96, 128}) {
            const double possible = std::min(1.0, static_cast<double>(pieces) / threads);
            const bool has_plenty = pieces >= std::int64_t{16} * threads;
            EXPECT_GE(busy_share(plan, spec.gemm(), m, threads),
                      has_plenty ? 0.66 : 0.45 * possible)
                << target << " " << formats << " n=" << n << " m=" << m << " on " << threads
                << " threads";
          }
        }
      }
    }
  }
}

// A finer split does up to half as much work again, so a plan takes it only if that pays. The worst
// cases are 576 columns by 64 rows on over 100 threads, which AMX cuts into only 36 tasks.
TEST(WorkSplit, KeepsFrom8To192ThreadsBusy) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  std::vector<double> all;
  for (const std::string_view target : kFastTargets) {
    for (const char* shape : {"n=576 k=7168", "n=1024 k=2048", "n=2112 k=7168", "n=5120 k=5120",
                              "n=7168 k=2048", "n=17408 k=5120"}) {
      const Spec spec = Spec::parse(std::string("gemm a=bf16 b=e4m3:128x128 out=bf16 ") + shape);
      const Plan plan = make_plan(spec, Target(target), Chip{});
      for (const std::int64_t m : {1, 4, 16, 64, 65, 512}) {
        for (const int threads : {8, 16, 24, 32, 48, 64, 96, 128, 192}) {
          const double share = all.emplace_back(busy_share(plan, spec.gemm(), m, threads));
          const double least = m <= 16 ? 0.33 : (target == "amx" ? 0.18 : 0.5);
          EXPECT_GE(share, least) << target << " " << shape << " at M=" << m << " on " << threads
                                  << " threads";
        }
      }
    }
  }
  EXPECT_GE(std::reduce(all.begin(), all.end()) / static_cast<double>(all.size()), 0.89);
}

TEST(WorkSplit, IsCoarsestOnFewThreads) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  for (const char* target : kFastTargets) {
    const Plan plan = make_plan(Spec::parse("gemm n=5120 k=5120 a=bf16 b=mxfp8 out=f32"),
                                Target(target), Chip{.is_amd = true});
    for (const Bucket& bucket : plan.buckets) {
      const Variant& variant = plan.variants[bucket.variant];
      for (const int threads : {1, 2, 4})
        EXPECT_EQ(variant.route(RouteName::packed, bucket.m.min, threads).label(), "packed");
    }
  }
}

TEST(WorkSplit, SplitsKWhereNGivesTooFewTasks) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  const Plan plan =
      make_plan(Spec::parse("gemm n=128 k=7168 a=bf16 b=mxfp8 out=f32"), Target("avx2"), Chip{});
  const Variant& variant = variant_at(plan, 1);
  EXPECT_TRUE(variant.route(RouteName::packed, 1, 32).splits_k);
  EXPECT_FALSE(variant.route(RouteName::packed, 1, 2).splits_k);
}

TEST(WorkSplit, AThreadsShareHasTheSameColumnsWhateverMIs) {
  const Stage stage{.symbol = "multiply", .rows_per_task = 64, .tasks_across = 48};
  for (const int threads : {2, 5, 16, 48, 100}) {
    for (const std::int64_t down : {1, 2, 7}) {
      const std::int64_t count = stage.tasks(64 * down);
      std::set<std::int64_t> tasks;
      for (std::int64_t number = 0; number < count; ++number) {
        const std::int64_t task = stage.banded_task(number, count, threads);
        tasks.insert(task);
        // With one row of tasks, this number's thread has this column, give or take a band.
        EXPECT_LE(std::abs(task % 48 - number / down), (48 + threads - 1) / threads - 1);
      }
      EXPECT_EQ(std::ssize(tasks), count);
      EXPECT_EQ(*tasks.rbegin(), count - 1);
    }
  }
}

TEST(WorkSplit, PackingGivesEachThreadItsOwnShareHoweverSlowItIs) {
  OpenMpExecutor executor(3, OpenMpExecutor::Shares::fixed);
  std::array<int, 7> threads{};
  for_each_index(executor, 7, [&](std::int64_t index) {
    if (index == 2) std::this_thread::sleep_for(milliseconds(20));
    threads.at(index) = omp_get_thread_num();
  });
  EXPECT_THAT(threads, testing::ElementsAre(0, 0, 1, 1, 2, 2, 2));
}

// The second thread holds the first call up. Later calls run alone, unless they turn out long.
TEST(WorkSplit, AfterAStallOnlyLongWorkGetsTheTeam) {
  on_threads(1, [](int /*thread*/) {
    OpenMpExecutor executor(2);
    const auto had_team = [&](milliseconds of_second_task) {
      std::atomic<bool> in_team = false;
      for_each_index(executor, 4, [&](std::int64_t index) {
        if (index == 1) std::this_thread::sleep_for(of_second_task);
        if (omp_in_parallel() != 0) in_team = true;
      });
      return in_team.load();
    };
    const auto stall = [&] {
      std::atomic<int> started = 0;
      for_each_index(executor, 2, [&](std::int64_t /*index*/) {
        if (omp_in_parallel() == 0) return;
        ++started;
        for (int wait = 0; wait < 100 && started < 2; ++wait)
          std::this_thread::sleep_for(microseconds(100));
        if (omp_get_thread_num() != 0) std::this_thread::sleep_for(milliseconds(60));
      });
    };
    // This thread may itself lose its CPU at the wrong moment, so it has several tries.
    bool ran_alone = false;
    for (int turn = 0; turn < 20 && !ran_alone; ++turn) {
      stall();
      ran_alone = !had_team(milliseconds(0));
    }
    EXPECT_TRUE(ran_alone);
    EXPECT_TRUE(had_team(milliseconds(30)));
  });
}

class BusyMachine : public testing::Test {
 protected:
  /// A call of 100 microseconds on each of two threads.
  void call(TeamCredit::Duration waiting) {
    now += microseconds(100) + waiting;
    credit.add({.threads = 2,
                .tasks = 8,
                .own_tasks = 4,
                .working = microseconds(100),
                .waiting = waiting},
               now);
  }

  TeamCredit credit;
  TeamCredit::Clock::time_point now = TeamCredit::Clock::now();
};

TEST_F(BusyMachine, AStallSendsTheCallerOffAloneForAWhile) {
  call(milliseconds(4));
  EXPECT_TRUE(credit.prefers_alone(now + milliseconds(50)));
  EXPECT_FALSE(credit.prefers_alone(now + milliseconds(250)));
}

TEST_F(BusyMachine, ARareStallOnAnIdleMachineChangesNothing) {
  for (int round = 0; round < 5; ++round) {
    for (int i = 0; i < 100; ++i) call(microseconds(50));
    call(milliseconds(4));
    EXPECT_FALSE(credit.prefers_alone(now));
  }
}

TEST_F(BusyMachine, ALongQuietSpellBuysOnlyAFewStalls) {
  for (int i = 0; i < 100'000; ++i) call({});
  for (int i = 0; i < 8; ++i) call(milliseconds(4));
  EXPECT_TRUE(credit.prefers_alone(now));
}

}  // namespace
}  // namespace blockjit::test
