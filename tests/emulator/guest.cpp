#include "tests/emulator/guest.hpp"

#include <fmt/format.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <map>
#include <stdexcept>
#include <utility>
#include <vector>

#include "runtime/base/settings.hpp"

extern "C" const std::array<std::byte, 65536> monitor_rom;  // NOLINT(readability-identifier-naming)

namespace blockjit::test {
namespace {

// These agree with monitor.S.
constexpr std::uint64_t kLowTable = 0x2000;
constexpr std::uint64_t kMailbox = 0x3000;
constexpr std::uint64_t kRootTable = 0x200000;
constexpr std::uint64_t kFirstFrame = 0x1000000;

/// What an `Executor::Task` holds.
struct Call {
  std::uint64_t function;
  std::uint64_t block;
};

struct Mailbox {
  Call call{};
  std::int64_t tasks_left = 0;
  std::int64_t exception = 0;
  std::uint64_t fault_address = 0;
  std::uint64_t instruction = 0;
  std::uint64_t state_in_use = 0;  ///< XINUSE.
};

constexpr std::int64_t kNoException = -1;
constexpr std::int64_t kInvalidOpcode = 6;
constexpr std::int64_t kPageFault = 14;
constexpr std::uint64_t kTileConfig = 1 << 17;

constexpr std::uint64_t kPageBytes = 4096;
using Page = std::array<std::byte, kPageBytes>;

/// Copies a page of this process, unless that would fault.
bool read_own(Page& page, std::uint64_t address) {
  const iovec to{page.data(), page.size()};
  const iovec from{std::bit_cast<void*>(address), page.size()};
  return ::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) == std::ssize(page);
}

/// The pages that the guest has been given, and its tables for them.
class LentPages {
 public:
  explicit LentPages(Bochs& bochs) : bochs_(bochs), tables_{Table{kLowTable | kWritable}} {
    send_tables();
  }

  /// Lends the page at `address`, and those after it that a kernel will probably want.
  void lend(std::uint64_t address) {
    constexpr int kMostAtOnce = 8;
    const std::size_t first = pages_.size();
    std::uint64_t start = address / kPageBytes * kPageBytes;
    for (int count = 0; count < kMostAtOnce && !is_lent(start); ++count, start += kPageBytes) {
      Page page;
      if (!read_own(page, start)) break;
      entry_for(start) = (kFirstFrame + pages_.size() * kPageBytes) | kWritable;
      bochs_.write(kFirstFrame + pages_.size() * kPageBytes, page);
      pages_.push_back(page);
      addresses_.push_back(start);
    }
    if (pages_.size() == first)
      throw std::runtime_error(fmt::format("a segmentation fault at {:#x}", address));
    send_tables();
  }

  /// Takes only the bytes that the guest changed, as this process may have changed their
  /// neighbours.
  void take_back() {
    std::vector<Page> after(pages_.size());
    bochs_.read(kFirstFrame, std::as_writable_bytes(std::span(after)));
    for (std::size_t index = 0; index < after.size(); ++index) {
      if (after[index] == pages_[index]) continue;
      auto* const own = std::bit_cast<std::byte*>(addresses_[index]);
      for (std::size_t i = 0; i < kPageBytes; ++i) {
        if (after[index][i] != pages_[index][i]) own[i] = after[index][i];
      }
    }
  }

 private:
  using Table = std::array<std::uint64_t, 512>;
  static constexpr std::uint64_t kWritable = 3;

  bool is_lent(std::uint64_t address) { return entry_for(address) != 0; }

  std::uint64_t& entry_for(std::uint64_t address) {
    if (address >> 39 == 0) throw std::runtime_error(fmt::format("a wild address, {:#x}", address));
    std::size_t table = 0;
    for (const int shift : {39, 30, 21}) {
      const std::size_t slot = address >> shift & 511;
      if (tables_[table][slot] == 0) {
        tables_[table][slot] = (kRootTable + tables_.size() * kPageBytes) | kWritable;
        tables_.emplace_back();
      }
      table = (tables_[table][slot] - kRootTable) / kPageBytes;
    }
    return tables_[table][address >> 12 & 511];
  }

  void send_tables() {
    for (std::size_t index = 0; index < tables_.size(); ++index) {
      if (index < sent_.size() && sent_[index] == tables_[index]) continue;
      bochs_.write(kRootTable + index * kPageBytes, std::as_bytes(std::span(tables_[index])));
    }
    sent_ = tables_;
  }

  Bochs& bochs_;
  std::vector<Table> tables_;
  std::vector<Table> sent_;
  std::vector<Page> pages_;  ///< As they were when lent.
  std::vector<std::uint64_t> addresses_;
};

void run(Bochs& bochs, std::int64_t count, Executor::Task task) {
  LentPages pages(bochs);
  Mailbox mailbox{.call = std::bit_cast<Call>(task), .tasks_left = count};
  const auto mailbox_bytes = std::as_writable_bytes(std::span(&mailbox, 1));
  bochs.write(kMailbox, mailbox_bytes);
  for (bochs.resume();; bochs.resume()) {
    bochs.read(kMailbox, mailbox_bytes);
    if (mailbox.exception != kPageFault) break;
    pages.lend(mailbox.fault_address);
  }
  if (mailbox.exception != kNoException) {
    const std::string what = mailbox.exception == kInvalidOpcode
                                 ? "an illegal instruction"
                                 : fmt::format("exception {}", mailbox.exception);
    throw std::runtime_error(
        fmt::format("{} at {:#x} of a stage", what, mailbox.instruction - mailbox.call.function));
  }
  if ((mailbox.state_in_use & kTileConfig) != 0)
    throw std::runtime_error("the tiles were not released");
  pages.take_back();
}

// Of Bochs's models, only Sapphire Rapids has BF16. Cannon Lake with two features added is
// stricter.
std::string oldest_cpu(Target target, bool adds_vnni) {
  const std::map<std::string, std::string> cpus{
      {"avx2 with VNNI", "model=arrow_lake"},
      {"avx512", "model=corei7_skylake_x"},
      {"avx512 with VNNI", "model=corei7_skylake_x, add_features=\"avx512vnni\""},
      {"avx512_bf16", "model=corei3_cnl, add_features=\"avx512vnni avx512bf16\""},
      {"amx", "model=sapphire_rapids"}};
  const std::string name = fmt::format("{}{}", target.name(), adds_vnni ? " with VNNI" : "");
  const auto found = cpus.find(name);
  if (found == cpus.end()) throw std::runtime_error("no CPU is emulated for " + name);
  return found->second;
}

}  // namespace

Target emulated_target() { return Settings(RuntimeOptions{}).cpu_target.value_or(Target("amx")); }

bool emulates_vnni() { return std::getenv("BLOCKJIT_TEST_VNNI") != nullptr; }

Guest::Guest(Target target, bool adds_vnni)
    : cpu_(oldest_cpu(target, adds_vnni)), older_(std::exchange(newest_, this)) {}

Guest::~Guest() { newest_ = older_; }

Guest& Guest::newest() {
  if (newest_ == nullptr) throw std::runtime_error("there is no guest to run a kernel");
  return *newest_;
}

void Guest::parallel_for(std::int64_t count, Task task) {
  try {
    if (!bochs_) bochs_.emplace(cpu_, monitor_rom);
    if (count > 0) run(*bochs_, count, task);
  } catch (...) {
    bochs_.reset();
    throw;
  }
}

}  // namespace blockjit::test
