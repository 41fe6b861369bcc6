#include <fcntl.h>

#include <optional>
#include <system_error>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/safetensors_header.hpp"
#include "runtime/base/posix.hpp"

namespace blockjit {

struct SafetensorsFile::State {
  std::string path;
  std::optional<Mapping> mapping;
  Tensors tensors;
  Metadata metadata;

  [[nodiscard]] const Tensor& find(std::string_view name) const {
    const auto found = tensors.find(name);
    if (found == tensors.end()) {
      fail(ErrorCode::invalid_argument, "{} has no tensor {}", path, quote(name));
    }
    return found->second;
  }
};

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) {
  auto state = std::make_shared<State>();
  state->path = path.string();
  try {
    const File file(path, O_RDONLY);
    const struct stat status = file.status();
    if (!S_ISREG(status.st_mode)) fail(ErrorCode::bad_file, "it is not a regular file");
    if (status.st_size == 0) fail(ErrorCode::bad_file, "it is empty");
    const std::span bytes = state->mapping.emplace(file, status.st_size).bytes();
    SafetensorsHeader header = SafetensorsHeader::parse(
        {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, status.st_size);
    state->metadata = std::move(header.metadata);
    for (auto& [name, tensor] : header.tensors) {
      state->tensors.emplace(name, Tensor{.dtype = std::move(tensor.dtype),
                                          .shape = std::move(tensor.shape),
                                          .bytes = bytes.subspan(tensor.offset, tensor.bytes),
                                          .offset = tensor.offset});
    }
  } catch (const std::system_error& error) {
    fail(ErrorCode::bad_file, "cannot read {}: {}", state->path, error.code().message());
  } catch (const Error& error) {
    fail(error.code(), "cannot read {}: {}", state->path, error.what());
  }
  state_ = std::move(state);
}

const SafetensorsFile::Tensors& SafetensorsFile::tensors() const { return state_->tensors; }

const SafetensorsFile::Metadata& SafetensorsFile::metadata() const { return state_->metadata; }

TensorView SafetensorsFile::view(std::string_view name) const {
  const Tensor& tensor = state_->find(name);
  const auto type = dtype_named(tensor.dtype);
  if (!type || tensor.shape.size() > Dims::kMaxRank) {
    fail(ErrorCode::invalid_argument,
         "{} in {} is {} of rank {}, but a view is F32, F16, BF16, F8_E4M3, F4 or F8_E8M0 of rank "
         "{} at most{}",
         quote(name), state_->path, tensor.dtype, tensor.shape.size(), Dims::kMaxRank,
         holds_bytes(tensor.dtype) ? ". Say what its bytes are, as in view(name, e2m1)" : "");
  }
  return {tensor.bytes.data(), *type, Dims(tensor.shape)};
}

TensorView SafetensorsFile::view(std::string_view name, DType dtype) const {
  const Tensor& tensor = state_->find(name);
  if (dtype_named(tensor.dtype) == dtype) return view(name);
  std::vector<std::int64_t> shape = tensor.shape;
  const bool fits = shape.size() <= Dims::kMaxRank &&
                    (!is_fp4(dtype) ||
                     (!shape.empty() && !__builtin_mul_overflow(shape.back(), 2, &shape.back())));
  if (!holds_bytes(tensor.dtype) || is_float(dtype) || !fits) {
    fail(ErrorCode::invalid_argument, "{} in {} is {} of rank {}, which cannot be viewed as {}",
         quote(name), state_->path, tensor.dtype, shape.size(), to_string(dtype));
  }
  return {tensor.bytes.data(), dtype, Dims(shape)};
}

}  // namespace blockjit
