#include "tests/cuda_sim/machine/block.hpp"

#include <algorithm>
#include <cfenv>
#include <utility>

namespace cuda_sim {
namespace {

// The calling thread may flush subnormals or round in another direction.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

std::string describe_dims(const Dim3& dims) {
  return join("(", dims[0], ", ", dims[1], ", ", dims[2], ")");
}

}  // namespace

Block::Block(Launch launch) : launch_(std::move(launch)), shared_layout_(launch_.kernel->shared) {
  shared_layout_.add("dynamic shared memory", launch_.dynamic_shared,
                     launch_.kernel->dynamic_shared_alignment);
  for (int warp = 0; std::cmp_less(warp * kLanes, volume(launch_.threads)); ++warp) {
    warps_.push_back(std::make_unique<Warp>(*this, warp));
  }
}

void Block::run(uint64_t index, Random& random) {
  const DefaultFloatEnvironment environment;
  position_ = coordinates(index, launch_.blocks);
  shared_.assign(shared_layout_.end(), kPoison);
  barriers_.fill({});
  memory_barriers_.clear();
  proxy_fences_.reset(shared_.size(), volume(launch_.threads));
  std::vector<Warp*> unfinished;
  for (const auto& warp : warps_) {
    warp->reset();
    unfinished.push_back(warp.get());
  }
  // A spinning warp may be about to see what a later warp wrote in the same round.
  constexpr int kIdleRoundsInDeadlock = 2;
  int idle_rounds = 0;
  while (!unfinished.empty()) {
    std::ranges::shuffle(unfinished, random);
    bool progressed = false;
    for (Warp* warp : unfinished) progressed |= warp->run() == Warp::Outcome::kProgressed;
    for (int number = 0; number < kBarriers; ++number) progressed |= try_release(number);
    std::erase_if(unfinished, [](const Warp* warp) { return warp->live() == 0; });
    idle_rounds = progressed ? 0 : idle_rounds + 1;
    if (idle_rounds == kIdleRoundsInDeadlock) {
      std::string paths;
      for (const auto& warp : warps_) paths += warp->describe_paths();
      for (const auto& [address, barrier] : memory_barriers_) {
        paths += join("\n  the mbarrier at ", Hex{address}, " ", barrier.describe());
      }
      fail(CUDA_ERROR_LAUNCH_TIMEOUT, describe(), ": deadlock", paths);
    }
  }
  for (const auto& [address, barrier] : memory_barriers_) {
    if (!barrier.has_copies()) continue;
    fail(CUDA_ERROR_LAUNCH_FAILED, describe(), ": no thread waited for a copy to the mbarrier at ",
         Hex{address});
  }
}

// Hardware counts whole warps, however many of their lanes are alive.
bool Block::try_release(int number) {
  Barrier& barrier = barriers_[number];
  uint32_t alive = 0;
  uint32_t arrived = barrier.passed;
  for (const auto& warp : warps_) {
    if (warp->live() == 0) continue;
    alive += kLanes;
    if (warp->waiting_at(number) == warp->live()) arrived += kLanes;
  }
  if (arrived == 0 || arrived < (barrier.expected != 0 ? barrier.expected : alive)) return false;
  for (const auto& finish : barrier.on_release) finish(barrier);
  for (const auto& warp : warps_) {
    if (warp->waiting_at(number) == warp->live()) warp->release(number);
  }
  barrier = {};
  return true;
}

ThreadPlace Block::place_of(int warp, int lane) const {
  return {.tid = coordinates(warp * kLanes + lane, launch_.threads),
          .ntid = launch_.threads,
          .ctaid = position_,
          .nctaid = launch_.blocks,
          .lane = static_cast<uint32_t>(lane),
          .warp = static_cast<uint32_t>(warp),
          .dynamic_shared = launch_.dynamic_shared};
}

std::string Block::describe() const {
  return join("kernel ", launch_.kernel->name, ", block ", describe_dims(position_));
}

std::string Block::describe_thread(int warp, int lane) const {
  return "thread " + describe_dims(place_of(warp, lane).tid);
}

std::string Block::describe_line(int line) const {
  std::istringstream lines(launch_.program->text);
  std::string text;
  for (int i = 0; i < line; ++i) std::getline(lines, text);
  std::ranges::replace(text, '\t', ' ');
  text.erase(0, text.find_first_not_of(' '));
  return join("PTX line ", line, " `", text, "`");
}

}  // namespace cuda_sim
