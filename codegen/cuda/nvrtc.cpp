#include "codegen/cuda/nvrtc.hpp"

#include <dlfcn.h>
#include <nvrtc.h>

#include <map>
#include <memory>
#include <mutex>

#include "codegen/cuda/nvrtc_search.hpp"
#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/text.hpp"

namespace blockjit::cuda {
namespace {

constexpr const char* kRemedy =
    "Install the CUDA toolkit, conda's cuda-nvrtc or pip's nvidia-cuda-nvrtc, and if it is not "
    "found, set BLOCKJIT_NVRTC to its libnvrtc.so. A prewarmed cache needs none";

/// An open NVRTC. It is never closed, as it keeps state for the whole process.
class Nvrtc {
 public:
  Nvrtc(void* library, std::string path) : library_(library), path_(std::move(path)) {
    function<decltype(nvrtcVersion)>("nvrtcVersion")(&major_, &minor_);
    // NVRTC opens this by name, which fails in a folder that the loader does not search.
    const auto builtins = std::filesystem::path(path_).replace_filename(
        fmt::format("libnvrtc-builtins.so.{}.{}", major_, minor_));
    ::dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  [[nodiscard]] std::string name() const { return fmt::format("NVRTC {}.{}", major_, minor_); }
  [[nodiscard]] int version() const { return 1000 * major_ + 10 * minor_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  template <typename Function>
  Function* function(const char* symbol) const {
    if (void* found = ::dlsym(library_, symbol)) return reinterpret_cast<Function*>(found);
    fail(ErrorCode::unsupported, "{} is not NVRTC 12 or newer: it has no {}. {}", path_, symbol,
         kRemedy);
  }

 private:
  void* library_;
  std::string path_;
  int major_ = 0;
  int minor_ = 0;
};

std::optional<Nvrtc> open(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, Nvrtc> opened;
  const std::scoped_lock lock(mutex);
  if (const auto found = opened.find(path); found != opened.end()) return found->second;
  void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  return opened.try_emplace(path, library, path).first->second;
}

/// The chosen one, or the first that suits the target and the driver, or else the first of all.
Nvrtc nvrtc_for(const std::optional<Target>& target, const Toolchain& toolchain) {
  if (!toolchain.nvrtc.empty()) {
    if (const auto chosen = open(toolchain.nvrtc)) return *chosen;
    fail(ErrorCode::unsupported, "NVRTC cannot be opened as BLOCKJIT_NVRTC names it: {}. {}",
         ::dlerror(), kRemedy);
  }
  std::optional<Nvrtc> first;
  for (const std::string& path : nvrtc_candidates()) {
    const std::optional<Nvrtc> found = open(path);
    if (!found) continue;
    if (!target) return *found;
    const bool loads =
        toolchain.driver == 0 || least_driver(*target, found->version()) <= toolchain.driver;
    if (loads && found->version() >= target_info(*target).least_nvrtc) return *found;
    if (!first) first = found;
  }
  if (!first) fail(ErrorCode::unsupported, "NVRTC was not found. {}", kRemedy);
  return *first;
}

std::vector<std::string> options_for(Target target, int version,
                                     const std::optional<UserParts>& user) {
  // No contraction, since results are defined step by step. Line numbers cost no speed, and let a
  // profiler match a kernel to the text of `inspect --source`.
  std::vector<std::string> options{fmt::format("--gpu-architecture={}", target.name()),
                                   user ? "--std=c++20" : "--std=c++17", "--fmad=false",
                                   "-lineinfo"};
  // Its own cache would start the driver, and write to the home folder.
  if (version >= 12090) options.emplace_back("--no-cache");
  if (!user) {
    if (version >= 12040) options.emplace_back("--minimal");
    return options;
  }
  options.emplace_back("--no-source-include");
  // There is no host code. Without this, NVRTC takes even a generic lambda in a kernel for some.
  constexpr std::string_view kAllOnDevice = "--device-as-default-execution-space";
  if (std::ranges::count(user->options, kAllOnDevice) == 0) options.emplace_back(kAllOnDevice);
  for (const std::string& option : user->options) {
    // NVRTC refuses an option that is given twice.
    const std::string name =
        option == "--use_fast_math" ? "--fmad=" : option.substr(0, option.find('=') + 1);
    if (name.starts_with("--"))
      std::erase_if(options, [&](const std::string& ours) { return ours.starts_with(name); });
  }
  options.insert(options.end(), user->options.begin(), user->options.end());
  return options;
}

#define NVRTC(name) nvrtc_.function<decltype(name)>(#name)

class Program {
 public:
  Program(const Nvrtc& nvrtc, const std::string& source, const std::optional<UserParts>& user)
      : nvrtc_(nvrtc), user_(user), destroy_(NVRTC(nvrtcDestroyProgram)) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    if (user) {
      for (const auto& [name, text] : user->headers) {
        names.push_back(name.c_str());
        texts.push_back(text.c_str());
      }
    }
    check(NVRTC(nvrtcCreateProgram)(&program_, source.c_str(), "blockjit.cu", std::ssize(names),
                                    texts.data(), names.data()));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { destroy_(&program_); }

  void compile(Target target) {
    const std::vector<std::string> options = options_for(target, nvrtc_.version(), user_);
    std::vector<const char*> words(options.size());
    std::ranges::transform(options, words.begin(), [](const auto& one) { return one.c_str(); });
    if (user_) check(NVRTC(nvrtcAddNameExpression)(program_, user_->kernel.c_str()));
    if (NVRTC(nvrtcCompileProgram)(program_, std::ssize(words), words.data()) != NVRTC_SUCCESS) {
      fail(user_ ? ErrorCode::compile_failed : ErrorCode::system,
           "{} could not compile for {}:\n{}", nvrtc_.name(), target.name(), log());
    }
    if (!user_) return;
    // The driver finds a kernel by its name alone.
    const char* lowered = nullptr;
    check(NVRTC(nvrtcGetLoweredName)(program_, user_->kernel.c_str(), &lowered));
    if (lowered != user_->kernel)
      fail(ErrorCode::compile_failed, "the entry point {} must be declared extern \"C\"",
           user_->kernel);
  }

  [[nodiscard]] std::string log() const {
    const std::string text = read(NVRTC(nvrtcGetProgramLogSize), NVRTC(nvrtcGetProgramLog));
    return text.substr(0, text.find('\0'));
  }

  [[nodiscard]] std::string cubin() const {
    return read(NVRTC(nvrtcGetCUBINSize), NVRTC(nvrtcGetCUBIN));
  }
  [[nodiscard]] std::string ptx() const { return read(NVRTC(nvrtcGetPTXSize), NVRTC(nvrtcGetPTX)); }

 private:
  void check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return;
    fail(ErrorCode::system, "{}: {}", nvrtc_.name(), NVRTC(nvrtcGetErrorString)(result));
  }

  std::string read(decltype(nvrtcGetPTXSize) size_of, decltype(nvrtcGetPTX) get) const {
    std::size_t size = 0;
    check(size_of(program_, &size));
    std::string bytes(size, '\0');
    check(get(program_, bytes.data()));
    return bytes;
  }

  const Nvrtc& nvrtc_;
  const std::optional<UserParts>& user_;
  decltype(&nvrtcDestroyProgram) destroy_;
  nvrtcProgram program_ = nullptr;
};

#undef NVRTC

}  // namespace

std::string compiler_name(const Toolchain& toolchain) {
  return nvrtc_for(std::nullopt, toolchain).name();
}

Binary compile(const std::string& source, Target target, const Toolchain& toolchain,
               const std::optional<UserParts>& user) {
  const Nvrtc nvrtc = nvrtc_for(target, toolchain);
  if (const int needed = target_info(target).least_nvrtc; nvrtc.version() < needed) {
    fail(ErrorCode::unsupported,
         "{} needs NVRTC {} or newer, but {} is {}. Install a newer one, and set BLOCKJIT_NVRTC to "
         "its libnvrtc.so",
         target.name(), cuda_version_text(needed), nvrtc.path(), nvrtc.name());
  }
  Program program(nvrtc, source, user);
  program.compile(target);
  return {.compiler = nvrtc.name(),
          .symbols = {},
          .code = is_ptx(target) ? program.ptx() : program.cubin(),
          .remarks = program.log()};
}

}  // namespace blockjit::cuda
