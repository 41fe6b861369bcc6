#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "codegen/template/expression.hpp"
#include "codegen/template/sources.hpp"
#include "codegen/template/values.hpp"

/// What a template's `#pragma blockjit` lines say. docs/templates.md defines them.
namespace blockjit::user {

inline constexpr std::size_t kMostConstants = 32;
inline constexpr std::size_t kMostSizes = 8;
/// Their block then fits the 4 KiB that a CUDA kernel's parameters may have.
inline constexpr std::size_t kMostArguments = 32;
inline constexpr std::size_t kMostVariants = 256;
inline constexpr std::int64_t kMostThreads = 1024;  ///< Of a block, on every card that we serve.
inline constexpr std::int64_t kLargestAlignment = 256;

/// The values that expressions read: the constants, then the sizes, then the arguments.
using Slots = std::array<std::int64_t, kMostConstants + kMostSizes + kMostArguments>;
inline constexpr std::size_t kFirstSizeSlot = kMostConstants;
inline constexpr std::size_t kFirstArgumentSlot = kMostConstants + kMostSizes;

struct DeclaredConstant {
  std::string name;
  Place place;
  ConstantKind kind = ConstantKind::integer;
  /// Its default, if it has one. If it is swept, the other values to try follow that.
  std::vector<Value> values{};
  bool is_swept = false;
  std::optional<Value> reference{};  ///< What the reference variant has, if the template says.
};

/// An extent that each call takes from the shape of a tensor.
struct DeclaredSize {
  std::string name;
  Place place;
  std::int64_t sample = 0;  ///< For `bench` and `tune`.
  /// The argument that gives it, and which of its extents.
  std::optional<std::pair<std::size_t, std::size_t>> source{};
};

struct DeclaredTensor {
  bool is_read = true;
  bool is_written = false;
  /// Its own, or the index of the constant that gives it.
  std::variant<Format, std::size_t> format{};
  std::vector<Expression> shape{};
  bool is_strided = false;
  bool is_optional = false;
  std::int64_t alignment = 1;
  std::optional<Expression> below{};  ///< The bound of the random indices in `bench` and `tune`.

  /// Such as "[M, 2 * K]".
  [[nodiscard]] std::string shape_text() const;
};

struct DeclaredScalar {
  /// In the order of `kKinds`.
  using Number = std::variant<std::int64_t, float, bool>;
  static constexpr std::array<std::string_view, 3> kKinds{"int", "float", "bool"};

  Number value;  ///< Its type, and its default if it has one.
  bool has_default = false;
};

struct DeclaredArgument {
  std::string name;
  Place place;
  std::variant<DeclaredTensor, DeclaredScalar> form;
  /// For messages, such as "rmsnorm: x" and "rmsnorm: x.scales". A call may not allocate them.
  std::string label{};
  std::string scales_label{};

  /// Null for a scalar.
  [[nodiscard]] const DeclaredTensor* tensor() const { return std::get_if<DeclaredTensor>(&form); }
};

struct Declarations {
  std::string entry;
  Place entry_place;
  std::vector<DeclaredConstant> constants;
  /// The first is M, which chooses a call's variant. It is 1 if no tensor gives it.
  std::vector<DeclaredSize> sizes{{.name = "M", .place = {}, .sample = 1}};
  std::vector<DeclaredArgument> arguments;
  /// How far a variant's output may be from the reference variant's.
  double tolerance = 0;

  // How a call is cut up. Each is empty if the template leaves it to the call.
  std::vector<Expression> tasks;
  std::vector<Expression> grid;
  std::vector<Expression> threads;
  std::vector<Expression> shared_bytes;

  [[nodiscard]] bool has_m() const { return sizes.front().source.has_value(); }
};

/// Throws `bad_file`, with the file and the line.
Declarations read_declarations(const Sources& sources);

}  // namespace blockjit::user
