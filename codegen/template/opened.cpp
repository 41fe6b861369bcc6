#include "codegen/template/opened.hpp"

#include <xxhash.h>

#include "codegen/template/options.hpp"

namespace blockjit {
namespace {

namespace fs = std::filesystem;

fs::path anchored(const fs::path& path, std::string_view what) {
  std::error_code error;
  fs::path whole;
  for (const fs::path& part : absolute(path, error)) {
    if (part != ".") whole /= part;  // A ".." stays, since it may follow a symbolic link.
  }
  if (error || path.native().find('\0') != std::string::npos)
    fail(ErrorCode::invalid_argument, "template: the path of {} is empty or not valid", what);
  return whole;
}

}  // namespace

Template::Template(const fs::path& file, const TemplateOptions& options) {
  const auto opened = std::make_shared<State>();
  State& state = *opened;
  state.path = anchored(file, "the file");
  state.options = options;
  for (fs::path& folder : state.options.include_dirs) {
    folder = anchored(folder, "an include folder");
    if (std::error_code absent; !is_directory(folder, absent))
      fail(ErrorCode::bad_file, "the include folder {} is not a folder", folder.string());
  }
  const bool is_saved = file.extension() == user::Sources::kExtension;
  if (is_saved && (!options.include_dirs.empty() || !options.compiler_options.empty())) {
    fail(ErrorCode::invalid_argument, "{} holds its own includes and options, so it takes none",
         file.string());
  }
  state.sources = is_saved ? user::read_saved_sources(state.path)
                           : user::read_sources(state.path, state.options);
  user::check_options(state.sources.options, state.sources.is_cuda());

  const std::string text = state.sources.serialize();
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  state.hash = fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  if (is_saved && !file.stem().native().ends_with(state.hash)) {
    fail(ErrorCode::bad_file,
         "{} was damaged, edited or renamed: its name must end in the hash of its text. Prewarm "
         "the original template again",
         state.path.string());
  }
  state.declarations = user::read_declarations(state.sources);
  state_ = opened;
}

const fs::path& Template::path() const { return State::of(*this).path; }

bool Template::is_cuda() const { return State::of(*this).sources.is_cuda(); }

const std::string& Template::hash() const { return State::of(*this).hash; }

bool Template::operator==(const Template& other) const {
  return state_ == other.state_ || (state_ && other.state_ && state_->hash == other.state_->hash);
}

const Template::State& Template::State::of(const Template& source) {
  if (!source.state_) fail(ErrorCode::invalid_spec, "template: the source is empty; open a file");
  return *source.state_;
}

Template Template::State::saved_at(const Template& source, const fs::path& path) {
  State state = of(source);
  state.path = path;
  state.options = {};
  Template saved;
  saved.state_ = std::make_shared<const State>(std::move(state));
  return saved;
}

std::string Template::State::saved_name() const {
  return fmt::format("{}-{}{}", declarations.entry, hash, user::Sources::kExtension);
}

}  // namespace blockjit
