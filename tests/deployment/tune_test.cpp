#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <set>

#include "runtime/cache/tuning_store.hpp"
#include "runtime/measure/tune.hpp"
#include "tests/deployment/fixture.hpp"
#include "tests/support/host.hpp"
#include "tests/support/variable.hpp"

namespace blockjit::test {
namespace {

using testing::HasSubstr;

const GemmSpec kSpec{.n = 40, .k = 256, .a = bf16, .b = fp8_block(128, 128)};

/// One of two variants that the planner picks for no M from 8 on. On Arm, these are the ones that
/// it picks for one row and for two.
std::string spare_variant(int rows) {
  if (!kOnArm) return fmt::format("half-{}x32", rows);
  return runtime_for(Target(kFastTarget)).compile(kSpec).variant(rows);
}

/// A script that runs `command` on one CPU, which another process keeps busy.
std::string beside_a_spinner(std::string_view command) {
  return fmt::format(R"(
      taskset -c {0} sh -c 'while :; do :; done' &
      trap "kill $!" EXIT
      taskset -c {0} {1})",
                     ::sched_getcpu(), command);
}

class Tuning : public Deployment {
 protected:
  [[nodiscard]] Machine here() const { return Machine::of(Device::cpu(), Settings(options())); }

  void store(const Winner& result) const {
    store_winner(CacheFolder(cache), kSpec, Target(kFastTarget), result);
  }

  static std::string usual(std::int64_t m) {
    return runtime_for(Target(kFastTarget)).compile(kSpec).variant(m);
  }

  [[nodiscard]] std::vector<fs::path> results() const {
    std::vector<fs::path> paths;
    for (const auto& [name, bytes] : contents_of(cache)) {
      if (name.ends_with(".json")) paths.push_back(cache / name);
    }
    return paths;
  }

  /// Variants have other names on other targets.
  Variable target{"BLOCKJIT_CPU_TARGET", kFastTarget.c_str()};
  const std::string winner = spare_variant(1);
  const std::string rival = spare_variant(2);
};

TEST(Speedup, IsAGainOnlyBeyondTheNoise) {
  const measure::Series level(9, 1.0);
  EXPECT_TRUE(measure::speedup_of(measure::Series(9, 1.1), level).is_gain());
  EXPECT_TRUE(measure::speedup_of(measure::Series(9, 0.9), level).is_loss());
  EXPECT_FALSE(measure::speedup_of(measure::Series(9, 1.02), level).is_gain());
  const measure::Speedup noisy =
      measure::speedup_of({0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5}, level);
  EXPECT_DOUBLE_EQ(noisy.ratio, 1.1);
  EXPECT_FALSE(noisy.is_gain());
  EXPECT_DOUBLE_EQ(measure::spread({5, 1, 4, 2, 3}), 2.0 / 3);
}

TEST_F(Tuning, AWinnerServesItsRangeOnItsMachineAlone) {
  store({here(), {9, 16}, winner});
  store({{"another CPU", here().threads}, {17, 32}, winner});
  store({{here().device, here().threads + 1}, {33, 64}, winner});
  const GemmKernel kernel = Runtime(options()).compile(kSpec);
  for (const std::int64_t m : {8, 9, 16, 17, 33}) {
    EXPECT_EQ(kernel.variant(m), m == 9 || m == 16 ? winner : usual(m)) << m;
    GemmCase call(kSpec, m);
    call.run(kernel, Weights::packed);
    EXPECT_TRUE(call.is_right());
  }
  GemmSpec pinned = kSpec;
  pinned.variant = kOnArm ? rival : "shift-2x32";
  EXPECT_EQ(Runtime(options()).compile(pinned).variant(9), pinned.variant);
}

// This text is how releases store a result, so it must never need a change.
TEST_F(Tuning, AResultOfVersionOneIsRead) {
  if (kOnArm) GTEST_SKIP() << "no release that wrote this version ran on Arm";
  const fs::path stored = cache / "tuning" / "4e1024c3567e26f2";
  fs::create_directories(stored);
  write_file(
      stored / "0000000000000000-m9.json",
      R"({"version": 1, "spec": "gemm n=40 k=256 a=bf16 b=e4m3:128x128 out=f32", "target": "avx2",
                 "device": )" +
          json(here().device).dump() + R"(, "threads": )" + std::to_string(here().threads) +
          R"(, "m": [9, 16], "variant": "half-1x32", "speedup": 1.1})");
  const GemmKernel kernel = Runtime(options()).compile(kSpec);
  EXPECT_EQ(kernel.variant(9), winner);
  EXPECT_EQ(kernel.variant(9, /*in_place=*/true), winner);
}

TEST_F(Tuning, PackedAndInPlaceWeightsEachRunTheirOwnWinner) {
  store({here(), {9, 16}, winner, 1.25, Placement::packed});
  store({here(), {9, 32}, rival, 1.5, Placement::in_place});
  const GemmKernel kernel = Runtime(options()).compile(kSpec);
  EXPECT_EQ(kernel.variant(17, /*in_place=*/false), usual(17));
  EXPECT_EQ(kernel.variant(17), rival);
  EXPECT_EQ(kernel.variant(9), winner);
  // With lanes along K, the sums have another order, so the bits show which variant ran.
  for (const auto& [weights, variant] :
       {std::pair{Weights::packed, winner}, {Weights::in_place, rival}}) {
    EXPECT_EQ(kernel.variant(9, weights == Weights::in_place), variant);
    GemmSpec pinned = kSpec;
    pinned.variant = variant;
    GemmCase call(kSpec, 9);
    call.run(runtime_for(Target(kFastTarget)).compile(pinned), weights);
    const auto bits = call.output_bits();
    call.run(kernel, weights);
    EXPECT_EQ(call.output_bits(), bits);
  }
  ASSERT_EQ(run("blockjit inspect '" + to_string(Spec(kSpec)) + "'"), 0);
  EXPECT_THAT(out,
              HasSubstr("M = 9..16 with packed weights runs " + winner + ", 1.25 times as fast"));
  EXPECT_THAT(out,
              HasSubstr("M = 9..32 with weights in place runs " + rival + ", 1.50 times as fast"));
}

TEST_F(Tuning, TuningOnePlacementLeavesAResultOfVersionOneToTheOther) {
  store({here(), {9, 16}, winner});
  store({here(), {9, 16}, "", 0, Placement::packed});
  const GemmKernel kernel = Runtime(options()).compile(kSpec);
  EXPECT_EQ(kernel.variant(9, /*in_place=*/false), usual(9));
  EXPECT_EQ(kernel.variant(9, /*in_place=*/true), winner);
}

TEST_F(Tuning, AWinnerTravelsWithTheFolderOnceItIsPrewarmed) {
  GemmSpec spec = kSpec;
  spec.m = 9;
  Runtime(options()).prewarm({spec});
  store({here(), {9, 16}, winner});
  RuntimeOptions deployed = isolated_options();
  deployed.jit = false;
  deployed.cache_path = {{cache}};
  EXPECT_EQ(Runtime(deployed).compile(spec).variant(9), usual(9));
  EXPECT_EQ(Runtime(options()).rebuild().compiled, 1);
  deployed.cache_path = {{folder.path() / "moved"}};
  fs::rename(cache, folder.path() / "moved");
  EXPECT_EQ(Runtime(deployed).compile(spec).variant(9), winner);
}

TEST_F(Tuning, AResultThatCannotBeUsedYieldsTheDefaultAndIsKept) {
  store({here(), {9, 16}, winner});
  const fs::path path = results().at(0);
  const json good = json::parse(read_file(path));
  RuntimeOptions quiet = options();
  quiet.log_level = LogLevel::off;
  std::vector<std::string> texts{"", good.dump().substr(0, 50), "[]"};
  for (const json& change :
       {json{{"variant", "gone"}}, json{{"version", 3}}, json{{"version", 2}, {"weights", "both"}},
        json{{"m", "9"}}, json{{"m", {16, 9}}}}) {
    json changed = good;
    changed.update(change);
    texts.push_back(changed.dump());
  }
  for (const std::string& text : texts) {
    write_file(path, text);
    EXPECT_EQ(Runtime(quiet).compile(kSpec).variant(9), usual(9)) << text;
    EXPECT_EQ(read_file(path), text);
  }
}

TEST_F(Tuning, NothingTunesUnasked) {
  run_json("blockjit prewarm '" + to_string(Spec(kSpec)) + "'");
  std::ignore = Runtime(options()).compile(kSpec);
  EXPECT_THAT(results(), testing::IsEmpty());
}

/// Tunes M from 12 to 13 with chosen times, in a cache that holds an earlier result.
class Verdict : public Tuning {
 protected:
  /// How `winner` does in one race. Every other variant takes a second.
  struct Form {
    double seconds = 0.8;
    double jitter = 0;  ///< Added in even rounds, and taken off in odd ones.
    double waiting_share = 0;
  };
  /// The races, in their order.
  struct Script {
    Form glance{}, heats{}, final{}, foot{}, rematch{};
  };

  Verdict() {
    spec.m = {12, 13};
    store({here(), {13, 13}, rival, 1.1, Placement::packed});
  }

  TuneResult tune(const Script& script) {
    const std::array forms{script.glance, script.heats, script.final, script.foot, script.rematch};
    std::size_t next = 0;
    const auto stopwatch = [&](measure::Trial& /*trial*/,
                               const std::vector<measure::Entrant>& entrants,
                               const measure::Rounds& rounds) {
      const Form& form = forms.at(next++);
      measure::Race race{.seconds = {}, .waiting_share = form.waiting_share};
      for (const measure::Entrant& entrant : entrants) {
        measure::Series& seconds = race.seconds.emplace_back(rounds.most, 1.0);
        for (int round = 0; entrant.variant == winner && round < rounds.most; ++round)
          seconds[round] = form.seconds + (round % 2 == 0 ? form.jitter : -form.jitter);
      }
      return race;
    };
    return measure::tune(runtime, spec, {}, stopwatch).at(0);
  }

  std::string serving() { return runtime.compile(spec).variant(13); }

  GemmSpec spec = kSpec;
  Runtime runtime{options()};
};

TEST_F(Verdict, AVariantThatWinsTwiceReplacesTheOldResultAndServesTheNextHandle) {
  const GemmKernel before = runtime.compile(spec);
  const TuneResult result = tune({.final = {.seconds = 0.5}, .foot = {.seconds = 1}});
  EXPECT_EQ(result.m, MRange(12, 13));
  EXPECT_EQ(result.planned_variant, usual(13));
  EXPECT_TRUE(result.stored);
  EXPECT_DOUBLE_EQ(result.speedup, 1.25);
  EXPECT_EQ(results().size(), 1);
  EXPECT_EQ(serving(), winner);
  EXPECT_EQ(before.variant(13), rival);
}

TEST_F(Verdict, OneWinOrALossAtTheFootGivesTheRangeBackToThePlanner) {
  for (const Script& script : {Script{.rematch = {.seconds = 0.99}}, {.foot = {.seconds = 1.13}}}) {
    const TuneResult result = tune(script);
    EXPECT_EQ(result.challenger, winner);
    EXPECT_FALSE(result.stored || result.noisy);
    EXPECT_THAT(results(), testing::IsEmpty());
    EXPECT_EQ(serving(), usual(13));
  }
}

TEST_F(Verdict, NoiseInAnyRaceStoresNothingAndKeepsTheOldResult) {
  const Form busy{.waiting_share = 0.3};
  // It still gains far more than the noise.
  const Form unsteady{.seconds = 0.4, .jitter = 0.08};
  for (const Script& script : {Script{.glance = busy},
                               {.heats = busy},
                               {.final = unsteady},
                               {.foot = unsteady},
                               {.rematch = busy}}) {
    const TuneResult result = tune(script);
    EXPECT_TRUE(result.noisy);
    EXPECT_FALSE(result.stored);
    EXPECT_EQ(Runtime(options()).compile(spec).variant(13), rival);
  }
}

TEST_F(Tuning, ACommandThatSharesItsCpuSaysSoAndStoresNothing) {
  ASSERT_EQ(run_script(beside_a_spinner(
                "blockjit tune --json --threads 1 'gemm m=1 n=8 k=64 a=f32 b=mxfp8 out=f32'")),
            0);
  EXPECT_EQ(json::parse(out).at(0).at("noisy"), true);
  EXPECT_THAT(err, HasSubstr("too noisy to tune 1 of 1 range,"));
  EXPECT_THAT(results(), testing::IsEmpty());
}

TEST_F(Tuning, ABenchmarkThatSharesItsCpuSaysSo) {
  ASSERT_EQ(run_script(beside_a_spinner(
                "blockjit bench --json --threads 1 'quantize m=1 k=64 in=f32 out=mxfp8'")),
            0);
  EXPECT_EQ(json::parse(out).at(0).at("noisy"), true);
  EXPECT_THAT(err, HasSubstr("too noisy to trust 1 of 1 row."));
}

TEST_F(Tuning, ANarrowResultOverridesAWideOneAndLeavesItTheRest) {
  store({here(), {9, 16}, winner});
  store({here(), {9, 9}, rival});
  const std::string third = kOnArm ? rival : "half-3x24";
  store({here(), {16, 16}, third});
  const GemmKernel kernel = Runtime(options()).compile(kSpec);
  EXPECT_EQ(kernel.variant(9), rival);
  EXPECT_EQ(kernel.variant(10), winner);
  EXPECT_EQ(kernel.variant(16), third);
  store({here(), {9, 16}, ""});
  EXPECT_THAT(results(), testing::IsEmpty());
}

TEST_F(Tuning, WithCompilingOffItFailsAndKeepsWhatWasStored) {
  GemmSpec spec = kSpec;
  spec.m = 9;
  Runtime(options()).prewarm({spec});
  store({here(), {9, 9}, winner});
  RuntimeOptions deployed = options();
  deployed.jit = false;
  EXPECT_TRUE(fails_with(ErrorCode::not_cached, "compiling is off",
                         [&] { return Runtime(deployed).tune(spec); }));
  EXPECT_EQ(results().size(), 1);
}

TEST_F(Tuning, TheVariantsThatItTriesAreNotRecorded) {
  run_json("BLOCKJIT_RECORD=record blockjit tune 'gemm m=1 n=8 k=64 a=f32 b=mxfp8 out=f32'");
  EXPECT_FALSE(fs::exists(folder.path() / "record"));
}

TEST_F(Tuning, AVariantThatIsWrongIsDropped) {
  const std::string start = "'gemm m=4 n=40 k=256 b=e4m3:128x128 out=f32 ";
  run_json("blockjit prewarm " + start + "a=bf16 variant=" + rival + "'");
  run_json("blockjit prewarm --cache-dir other " + start + "a=f16 variant=" + rival + "'");
  const fs::path path = entries_in(cache).at(0);
  Entry planted = Entry::parse(read_file(path));
  planted.binary = Entry::parse(read_file(entries_in(folder.path() / "other").at(0))).binary;
  write_file(path, planted.serialize());
  const json row = run_json("blockjit tune " + start + "a=bf16'").at(0);
  ASSERT_EQ(row.at("dropped").size(), 1);
  EXPECT_THAT(row["dropped"][0].get<std::string>(), testing::ContainsRegex(rival + " .* is wrong"));
  EXPECT_NE(row.at("challenger"), rival);
}

TEST_F(Tuning, ProcessesThatStoreAtOnceLoseNothing) {
  const Machine machine = here();
  for (const MRange& range : tuning_ranges()) {
    if (::fork() != 0) continue;
    for (int i = 0; i < 5; ++i) {
      store({machine, range, winner});
      store({machine, {1, 1}, winner});
    }
    ::_exit(0);
  }
  for (int status = 0; ::wait(&status) > 0;) EXPECT_EQ(status, 0);
  const GemmKernel kernel = Runtime(options()).compile(kSpec);
  for (const MRange& range : tuning_ranges()) EXPECT_EQ(kernel.variant(range.max), winner);
}

TEST_F(Tuning, BenchmarkTellsTheTunedVariantFromThePlanners) {
  GemmSpec spec = kSpec;
  spec.m = 9;
  store({here(), {9, 16}, winner});
  const std::vector<Measurement> rows = Runtime(options()).benchmark(spec, {.variants = true});
  EXPECT_EQ(rows.size(), Runtime(options()).variants(spec).size());
  for (const Measurement& row : rows) {
    EXPECT_EQ(row.chosen, row.variant == winner);
    EXPECT_EQ(row.planned, row.variant == usual(9));
    EXPECT_GT(row.spread, 0);
    EXPECT_LT(row.error, 1e-5);
  }
}

TEST_F(Tuning, APlotTellsATunedOrPinnedVariantFromThePlannersChoice) {
  GemmSpec spec = kSpec;
  spec.m = 9;
  store({here(), {9, 16}, winner});
  const auto plot = [&](const std::string& flags) {
    EXPECT_EQ(run("blockjit bench --plot a.svg '" + to_string(Spec(spec)) + "' " + flags), 0)
        << err;
    return text_of("a.svg");
  };
  const auto planned = HasSubstr(">planner's choice<");
  EXPECT_THAT(plot("--variants"), testing::AllOf(HasSubstr(">tuned choice<"), planned));
  EXPECT_THAT(plot(""), testing::AllOf(HasSubstr(">tuned choice<"), testing::Not(planned)));
  spec.variant = winner;
  EXPECT_THAT(plot(""), testing::AllOf(HasSubstr(">pinned variant<"), testing::Not(planned)));
}

TEST_F(Tuning, APlotLabelsThePlannersChoiceTheRooflineAndAFewVariants) {
  const std::string specs =
      " 'gemm m=1..2 n=8 k=64 a=f32 b=e4m3:2x2 out=f32' 'relayout m=1 k=64 in=nvfp4 out=nvfp4'";
  const json rows = run_json("blockjit bench --variants --plot 'a&b.svg'" + specs);
  const std::string svg = text_of("a&b.svg");
  for (const json& row : rows) {
    if (row.at("chosen") == false) continue;
    EXPECT_THAT(svg, HasSubstr(">" + row.at("variant").get<std::string>() + "</text>"));
  }
  EXPECT_EQ(occurrences(svg, R"(font-weight="bold">planner's choice</text>)"), 2);
  EXPECT_EQ(occurrences(svg, ">roofline</text>"), 2);
  EXPECT_THAT(svg, testing::Not(HasSubstr("tuned choice")));
  EXPECT_LE(occurrences(svg, "<polyline"), 2 + 4 + 2) << "only the GEMM has variants to compare";
  EXPECT_THAT(svg, testing::Not(testing::ContainsRegex("nan|inf")));
  EXPECT_EQ(run("blockjit bench --plot absent/a.svg" + specs), 1);
  EXPECT_EQ(out, "") << "no time is spent first";
  EXPECT_EQ(run("blockjit bench --plot a.png" + specs), 2);
}

}  // namespace
}  // namespace blockjit::test
