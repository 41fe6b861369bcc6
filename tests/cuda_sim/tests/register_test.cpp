// The rules of setmaxnreg.

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class SimRegisters : public Simulator {
 protected:
  // The first `takers` threads run setmaxnreg.inc, and the rest setmaxnreg.dec.
  std::string module(int raised, int lowered) const {
    return ".version 8.0\n.target sm_90a\n.address_size 64\n.entry k() " + bounds +
           " {\n.reg .b32 t; .reg .pred p; mov.u32 t, %tid.x;\nsetp.lt.u32 p, t, " +
           std::to_string(takers) + ";\n@p setmaxnreg.inc.sync.aligned.u32 " +
           std::to_string(raised) + ";\n@!p setmaxnreg.dec.sync.aligned.u32 " +
           std::to_string(lowered) + ";\n}";
  }

  std::string complaint(int raised, int lowered, unsigned threads = 384) {
    use(90);
    reset_device();
    check(launch(load_image(module(raised, lowered)), {.threads = threads}));
    return synchronize().message;
  }

  // 65536 registers give each of 384 threads 168.
  std::string bounds = ".maxntid 384 .minnctapersm 1";
  int takers = 256;
};

TEST_F(SimRegisters, WarpsMayTakeWhatOthersGiveUpAndNoMore) {
  EXPECT_EQ(complaint(232, 40), "");
  EXPECT_EQ(complaint(240, 24), "");
  EXPECT_THAT(complaint(240, 32), AllOf(HasSubstr("deadlock"), HasSubstr("needs 72 more")));
}

TEST_F(SimRegisters, MaxnregSetsTheCountAtTheLaunch) {
  bounds = ".maxnreg 128";
  EXPECT_EQ(complaint(168, 48), "");
  EXPECT_THAT(complaint(176, 48), HasSubstr("deadlock"));
  bounds = "";
  EXPECT_THAT(complaint(168, 48), HasSubstr("needs a kernel with .maxnreg"));
}

TEST_F(SimRegisters, TheCountMustMoveInTheNamedDirection) {
  EXPECT_THAT(complaint(160, 40), HasSubstr("cannot increase 168 registers to 160"));
  EXPECT_THAT(complaint(168, 176), HasSubstr("cannot decrease 168 registers to 176"));
}

TEST_F(SimRegisters, TheCountIsAMultipleOf8From24To256) {
  use(90);
  for (const int count : {16, 228, 264}) {
    EXPECT_THAT(try_load(module(count, 40)).message, HasSubstr("no multiple of 8 from 24 to 256"));
  }
}

TEST_F(SimRegisters, AWholeWarpgroupMustAgree) {
  EXPECT_THAT(complaint(168, 40, 352), HasSubstr("whole warpgroup"));
  takers = 224;
  EXPECT_THAT(complaint(232, 40), HasSubstr("warpgroup 1 did not all run the same"));
}

}  // namespace
}  // namespace cuda_sim::test
