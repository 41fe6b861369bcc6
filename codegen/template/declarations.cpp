#include "codegen/template/declarations.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "codegen/sizes.hpp"
#include "codegen/template/pragmas.hpp"
#include "codegen/text.hpp"

namespace blockjit::user {
namespace {

/// The keys of a spec's text, and the keywords of Python's calls.
constexpr std::array<std::string_view, 6> kNotForConstants{"m",       "file",    "include",
                                                           "options", "variant", "device"};
constexpr std::array<std::string_view, 7> kNotForAny{"M",       "Args",         "tasks", "grid",
                                                     "threads", "shared_bytes", "stream"};

/// Reads one declaration at a time. A name must be declared before it is used.
class Reader {
 public:
  void read(PragmaText& text) {
    text_ = &text;
    using Method = void (Reader::*)(std::string_view);
    constexpr auto kMethods =
        std::to_array<std::pair<std::string_view, Method>>({{"entry", &Reader::entry},
                                                            {"constant", &Reader::constant},
                                                            {"sweep", &Reader::constant},
                                                            {"reference", &Reader::reference},
                                                            {"tolerance", &Reader::tolerance},
                                                            {"size", &Reader::size},
                                                            {"input", &Reader::tensor},
                                                            {"output", &Reader::tensor},
                                                            {"inout", &Reader::tensor},
                                                            {"scalar", &Reader::scalar},
                                                            {"tasks", &Reader::launch},
                                                            {"grid", &Reader::launch},
                                                            {"threads", &Reader::launch},
                                                            {"shared_bytes", &Reader::launch}});
    std::array<std::string_view, kMethods.size()> keywords;
    std::ranges::transform(kMethods, keywords.begin(), [](const auto& row) { return row.first; });
    const auto& [keyword, method] = kMethods.at(choice(keywords));
    (this->*method)(keyword);
    if (!text.is_done()) text.expected("the end of the line");
  }

  Declarations finish(const std::string& file) {
    if (all_.entry.empty()) {
      fail(ErrorCode::bad_file, "{} names no entry point. Add a line: #pragma blockjit entry NAME",
           file);
    }
    for (const DeclaredSize& size : all_.sizes) {
      if (size.source || size.place.line == 0) continue;
      PragmaText("", size.place)
          .reject(
              "no call can give {0}, since no tensor that it must have has {0} alone as an "
              "extent",
              size.name);
    }
    for (DeclaredArgument& argument : all_.arguments) {
      argument.label = fmt::format("{}: {}", all_.entry, argument.name);
      argument.scales_label = argument.label + ".scales";
    }
    return std::move(all_);
  }

 private:
  /// What an expression may use.
  enum class Uses {
    constants,  ///< It is needed when the kernel is loaded.
    unswept,    ///< It must be the same for every variant.
    anything
  };

  void entry(std::string_view keyword) {
    only_once(keyword);
    all_.entry = text_->name("the name of a function");
    all_.entry_place = text_->place();
  }

  void constant(std::string_view keyword) {
    const auto kind = static_cast<ConstantKind>(choice(kConstantKinds));
    const std::string name = new_name("constants", all_.constants.size(), kMostConstants, 0);
    const std::string key = lower_case(name);
    if (std::ranges::count(kNotForConstants, key) != 0)
      text_->reject("a constant cannot be called {}, since specs use that word", name);
    if (!constant_keys_.insert(key).second)
      text_->reject("{} differs from another constant only in letter case", name);
    DeclaredConstant& added =
        all_.constants.emplace_back(DeclaredConstant{name, text_->place(), kind});
    added.is_swept = keyword == "sweep";
    if (!added.is_swept && text_->is_done()) return;
    text_->need('=');
    do {
      const Value value = value_for(added);
      if (std::ranges::count(added.values, value) != 0)
        text_->reject("{} has the value {} twice", name, text_of(value));
      added.values.push_back(value);
      if (variants_ * added.values.size() > kMostVariants)
        text_->reject("the sweeps make over {} variants", kMostVariants);
    } while (added.is_swept && text_->take(','));
    variants_ *= added.values.size();
  }

  void reference(std::string_view keyword) {
    only_once(keyword);
    do {
      const std::string name = text_->name("the name of a swept constant");
      const auto found = std::ranges::find(all_.constants, name, &DeclaredConstant::name);
      if (found == all_.constants.end() || !found->is_swept)
        text_->reject("{} is not a constant that an earlier line sweeps", name);
      if (found->reference) text_->reject("{} is given twice", name);
      text_->need('=');
      found->reference = value_for(*found);
    } while (text_->take(','));
  }

  void tolerance(std::string_view keyword) {
    only_once(keyword);
    all_.tolerance = real("the tolerance");
    if (all_.tolerance < 0 || all_.tolerance >= 1)
      text_->reject("the tolerance must be at least 0 and under 1, such as 0.01");
  }

  void size(std::string_view /*keyword*/) {
    const std::string name = new_name("sizes", all_.sizes.size(), kMostSizes, kFirstSizeSlot);
    text_->need('=');
    const auto sample = std::get<std::int64_t>(value_for({name, {}, ConstantKind::integer}));
    if (sample < 1) text_->reject("{} is {}, but must be at least 1", name, sample);
    all_.sizes.push_back({name, text_->place(), sample});
  }

  void tensor(std::string_view keyword) {
    DeclaredTensor added{.is_read = keyword != "output",
                         .is_written = keyword != "input",
                         .format = tensor_format()};
    const std::string name = new_argument_name();
    text_->need('[');
    if (!text_->take(']')) {
      added.shape = expressions(3, Uses::unswept);
      text_->need(']');
    }
    while (!text_->is_done()) attribute(added);
    for (std::size_t dim = 0; dim < added.shape.size() && !added.is_optional; ++dim) {
      const std::size_t size = added.shape[dim].only_slot().value_or(0) - kFirstSizeSlot;
      if (size < all_.sizes.size() && !all_.sizes[size].source)
        all_.sizes[size].source.emplace(all_.arguments.size(), dim);
    }
    all_.arguments.push_back({name, text_->place(), std::move(added)});
  }

  std::variant<Format, std::size_t> tensor_format() {
    const std::string word(text_->value("a dtype or a format"));
    const auto named = std::ranges::find(all_.constants, word, &DeclaredConstant::name);
    if (named != all_.constants.end()) {
      if (named->is_swept || named->kind < ConstantKind::dtype)
        text_->reject("a tensor's type must be a dtype or a format that is not swept, unlike {}",
                      word);
      return static_cast<std::size_t>(named - all_.constants.begin());
    }
    const auto* const plain = std::ranges::find(kDTypes, word, &DTypeTraits::name);
    if (plain != kDTypes.end()) return Format(plain->type);
    try {
      return Format::parse(word);
    } catch (const Error& error) {
      text_->reject("the tensor's type {} is no dtype, and no earlier constant. As a {}",
                    quote(word), error.what());
    }
  }

  void attribute(DeclaredTensor& tensor) {
    constexpr std::array<std::string_view, 4> kWords{"strided", "optional", "aligned", "below"};
    const std::string_view word = kWords.at(choice(kWords));
    if (word == "strided") tensor.is_strided = true;
    if (word == "optional") tensor.is_optional = true;
    if (word == "below") tensor.below = expressions(1, Uses::unswept).front();
    if (word != "aligned") return;
    tensor.alignment = parse_integer(text_->word("a number of bytes")).value_or(0);
    if (!std::has_single_bit<std::uint64_t>(tensor.alignment) ||
        tensor.alignment > kLargestAlignment)
      text_->reject("an alignment must be a power of two, up to {}", kLargestAlignment);
  }

  void scalar(std::string_view /*keyword*/) {
    const std::string_view kind = DeclaredScalar::kKinds.at(choice(DeclaredScalar::kKinds));
    const std::string name = new_argument_name();
    DeclaredScalar added{.value = {}, .has_default = text_->take('=')};
    if (kind == "float") {
      added.value = added.has_default ? real(name) : 0.0F;
    } else if (kind == "bool") {
      added.value = added.has_default && std::get<bool>(value_for({name, {}, ConstantKind::flag}));
    } else if (added.has_default) {
      added.value = std::get<std::int64_t>(value_for({name, {}, ConstantKind::integer}));
    }
    all_.arguments.push_back({name, text_->place(), added});
  }

  void launch(std::string_view keyword) {
    only_once(keyword);
    if (keyword == "tasks") all_.tasks = expressions(1, Uses::anything);
    if (keyword == "grid") all_.grid = expressions(3, Uses::anything);
    if (keyword == "threads") all_.threads = expressions(3, Uses::constants);
    if (keyword == "shared_bytes") all_.shared_bytes = expressions(1, Uses::constants);
  }

  std::vector<Expression> expressions(std::size_t most, Uses uses) {
    std::vector<Expression> list;
    do {
      list.emplace_back(*text_, [&](std::string_view name) { return slot_of(name, uses); });
    } while (list.size() < most && text_->take(','));
    return list;
  }

  std::size_t slot_of(std::string_view name, Uses uses) {
    const auto found = slots_.find(name);
    if (found == slots_.end())
      text_->reject("{} is not declared by an earlier #pragma blockjit", quote(name));
    const std::size_t slot = found->second;
    if (slot < kFirstSizeSlot) {
      const DeclaredConstant& constant = all_.constants[slot];
      if (constant.kind >= ConstantKind::dtype) text_->reject("{} is not a number", name);
      if (constant.is_swept && uses == Uses::unswept)
        text_->reject("{} is swept, but every variant must take the same tensors", name);
      return slot;
    }
    if (uses == Uses::constants)
      text_->reject("this line may use only constants. If it depends on {}, let the call give it",
                    name);
    if (slot >= kFirstArgumentSlot) {
      const std::size_t index = slot - kFirstArgumentSlot;
      const auto* const scalar = index < all_.arguments.size()
                                     ? std::get_if<DeclaredScalar>(&all_.arguments[index].form)
                                     : nullptr;
      if (scalar == nullptr || !std::holds_alternative<std::int64_t>(scalar->value))
        text_->reject("{} is not an int", name);
    }
    if (name == "M" && all_.sizes.front().place.line == 0)
      all_.sizes.front().place = text_->place();
    return slot;
  }

  std::string new_argument_name() {
    return new_name("arguments", all_.arguments.size(), kMostArguments, kFirstArgumentSlot);
  }

  std::string new_name(std::string_view things, std::size_t count, std::size_t most,
                       std::size_t first_slot) {
    const std::string name = text_->name("a name");
    if (count == most) text_->reject("a template may have at most {} {}", most, things);
    if (std::ranges::count(kNotForAny, name) != 0) text_->reject("the name {} is reserved", name);
    if (!slots_.emplace(name, first_slot + count).second)
      text_->reject("{} is declared twice", name);
    return name;
  }

  void only_once(std::string_view keyword) {
    if (!seen_.insert(keyword).second) text_->reject("{} is declared twice", keyword);
  }

  std::size_t choice(std::span<const std::string_view> words) {
    const std::string choices = list_of_choices(words);
    const std::string_view word = text_->word(choices);
    const auto found = std::ranges::find(words, word);
    if (found == words.end()) text_->reject("expected {}, but found {}", choices, quote(word));
    return found - words.begin();
  }

  Value value_for(const DeclaredConstant& constant) {
    const std::string word(text_->value("a value"));
    try {
      return as_kind(constant.kind, constant.name, word);
    } catch (const Error& error) {
      text_->reject("{}", error.what());
    }
  }

  float real(std::string_view name) {
    const std::string word = text_->value("a number");
    float value = 0;
    const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    const std::string_view suffix(stop, word.data() + word.size());
    if (error != std::errc{} || std::isnan(value) || !(suffix.empty() || lower_case(suffix) == "f"))
      text_->reject("{} is {}, but must be a number that fits a float", name, quote(word));
    return value;
  }

  PragmaText* text_ = nullptr;
  Declarations all_;
  std::map<std::string, std::size_t, std::less<>> slots_{{"M", kFirstSizeSlot}};
  std::set<std::string> constant_keys_;
  std::set<std::string_view> seen_;
  std::size_t variants_ = 1;
};

}  // namespace

std::string DeclaredTensor::shape_text() const {
  std::vector<std::string_view> extents(shape.size());
  std::ranges::transform(shape, extents.begin(), &Expression::text);
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

Declarations read_declarations(const Sources& sources) {
  Reader reader;
  for (PragmaText& text : pragmas_of(sources)) reader.read(text);
  return reader.finish(sources.files.front().name);
}

}  // namespace blockjit::user
