#include "tools/cli/plot.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "runtime/cache/atomic_file.hpp"
#include "runtime/measure/timing.hpp"

namespace blockjit::cli {
namespace {

constexpr int kWidth = 860;
constexpr int kPanelHeight = 480;
constexpr int kLeft = 70;
constexpr int kRight = 680;
constexpr int kTop = 62;
constexpr int kBottom = 430;

/// Past these, the colours come round again on dotted lines.
constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                              "#56b4e9", "#8c564b", "#d55e00", "#6f42c1"};
constexpr std::array kDashes{"none", "2 3", "8 3 2 3"};
constexpr const char* kRooflineStyle = R"(stroke="#000" stroke-width="2" stroke-dasharray="8 5")";
constexpr const char* kRingStyle = R"(r="6" fill="none" stroke="#000" stroke-width="1.5")";

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    if (c == '&' || c == '<' || c == '>') {
      safe += fmt::format("&#{};", static_cast<int>(c));
    } else {
      safe += c >= ' ' && c <= '~' ? c : '?';
    }
  }
  return safe;
}

/// A logarithmic one, with a margin at each end.
class Axis {
 public:
  Axis(double least, double most, double from, double to)
      : least_(least / 1.2), most_(most * 1.2), from_(from), to_(to) {}

  double operator()(double value) const {
    return from_ + (to_ - from_) * std::log(value / least_) / std::log(most_ / least_);
  }

  [[nodiscard]] std::vector<double> round_values() const {
    const std::vector<int> steps =
        most_ > 8 * least_ ? std::vector{1, 2, 5} : std::vector{1, 2, 3, 4, 5, 6, 8};
    std::vector<double> values;
    for (int power = static_cast<int>(std::floor(std::log10(least_))); std::pow(10, power) < most_;
         ++power) {
      for (const int step : steps) values.push_back(step * std::pow(10, power));
    }
    std::erase_if(values, [&](double value) { return value < least_ || value > most_; });
    return values;
  }

 private:
  double least_, most_, from_, to_;
};

/// Speed by M.
using Line = std::map<std::int64_t, double>;

double speed_of(const Measurement& row) { return row.gflops > 0 ? row.gflops : row.gbps; }

Line roofline_of(const Panel& panel) {
  std::map<std::int64_t, measure::Series> ceilings;
  for (const Measurement& row : panel.rows) ceilings[row.m].push_back(speed_of(row) / row.roofline);
  Line line;
  for (const auto& [m, values] : ceilings) line[m] = measure::median(values);
  return line;
}

Axis speed_axis(const Panel& panel, const Line& roofline) {
  measure::Series speeds;
  for (const Measurement& row : panel.rows) speeds.push_back(speed_of(row));
  for (const auto& [m, speed] : roofline) speeds.push_back(speed);
  return {std::ranges::min(speeds), std::ranges::max(speeds), kBottom, kTop};
}

class Drawing {
 public:
  explicit Drawing(const Panel& panel)
      : roofline_(roofline_of(panel)),
        x_(panel.rows.front().m, panel.rows.back().m, kLeft, kRight),
        y_(speed_axis(panel, roofline_)) {
    label(kLeft, 26, panel.title, R"(font-size="14" font-weight="bold")");
    label(kLeft, 45, panel.setting, R"(fill="#555")");
    draw_axes(panel.rows.front().gflops > 0 ? "GFLOP/s" : "GB/s");
    draw_line("roofline", roofline_, kRooflineStyle, "#000");
    add(R"(<circle cx="{}" cy="{}" {}/>)", kRight + 30, legend("chosen"), kRingStyle);
    draw_variants(panel.rows);
    for (const Measurement& row : panel.rows) {
      if (row.chosen)
        add(R"(<circle cx="{:.1f}" cy="{:.1f}" {}/>)", x_(row.m), y_(speed_of(row)), kRingStyle);
    }
  }

  std::string svg;

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> element, Args&&... args) {
    svg += fmt::format(element, std::forward<Args>(args)...) + '\n';
  }

  void label(double x, double y, std::string_view text, std::string_view style) {
    add(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, style, escaped(text));
  }

  /// Returns the height of the new entry's middle.
  int legend(std::string_view name) {
    const int y = kTop + 6 + 18 * entries_++;
    label(kRight + 52, y + 4, name, "");
    return y;
  }

  void draw_axes(const char* unit) {
    constexpr const char* kCentred = R"(text-anchor="middle")";
    for (const auto& [m, speed] : roofline_) {
      add(R"(<path d="M{:.1f} {}V{}" stroke="#e4e4e4"/>)", x_(m), kTop, kBottom);
      label(x_(m), kBottom + 17, std::to_string(m), kCentred);
    }
    for (const double speed : y_.round_values()) {
      add(R"(<path d="M{} {:.1f}H{}" stroke="#e4e4e4"/>)", kLeft, y_(speed), kRight);
      label(kLeft - 7, y_(speed) + 4, fmt::format("{:g}", speed), R"(text-anchor="end")");
    }
    add(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#555"/>)", kLeft, kTop, kBottom, kRight);
    label((kLeft + kRight) / 2.0, kBottom + 36, "M, the batch size", kCentred);
    label(-(kTop + kBottom) / 2.0, 18, unit,
          R"svg(text-anchor="middle" transform="rotate(-90)")svg");
  }

  void draw_variants(const std::vector<Measurement>& rows) {
    std::vector<std::string> names;
    std::map<std::string, Line> lines;
    for (const Measurement& row : rows) {
      if (!lines.contains(row.variant)) names.push_back(row.variant);
      lines[row.variant][row.m] = speed_of(row);
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      const char* colour = kColours[i % kColours.size()];
      draw_line(names[i], lines[names[i]],
                fmt::format(R"(stroke="{}" stroke-width="1.5" stroke-dasharray="{}")", colour,
                            kDashes[i / kColours.size() % kDashes.size()]),
                colour);
    }
  }

  void draw_line(const std::string& name, const Line& line, std::string_view style,
                 const char* colour) {
    std::string points;
    for (const auto& [m, speed] : line) {
      points += fmt::format("{:.1f},{:.1f} ", x_(m), y_(speed));
      add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"><title>{}: {:.4g}</title></circle>)",
          x_(m), y_(speed), colour, escaped(name), speed);
    }
    add(R"(<polyline points="{}" fill="none" {}/>)", points, style);
    add(R"(<path d="M{} {}h32" {}/>)", kRight + 14, legend(name), style);
  }

  Line roofline_;
  Axis x_;
  Axis y_;
  int entries_ = 0;
};

[[noreturn]] void refuse(const std::filesystem::path& path, const std::string& cause) {
  fail(ErrorCode::system, "cannot write {}: {}", path.string(), cause);
}

}  // namespace

void check_plot_path(const std::filesystem::path& path) {
  if (lower_case(path.extension().string()) != ".svg") {
    fail(ErrorCode::invalid_argument, "--plot is {}, but must end in .svg", quote(path.string()));
  }
  if (is_directory(path)) refuse(path, "it is a folder");
  if (::access(absolute(path).parent_path().c_str(), W_OK) != 0) {
    refuse(path, std::generic_category().message(errno));
  }
}

void write_plot(const std::filesystem::path& path, const std::vector<Panel>& panels) try {
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="sans-serif" font-size="12">)"
      "\n"
      R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
      "\n",
      kWidth, kPanelHeight * panels.size());
  for (std::size_t i = 0; i < panels.size(); ++i) {
    svg += fmt::format("<g transform=\"translate(0 {})\">\n{}</g>\n", i * kPanelHeight,
                       Drawing(panels[i]).svg);
  }
  write_atomically(path, svg + "</svg>\n");
} catch (const std::system_error& error) {
  refuse(path, error.code().message());
}

}  // namespace blockjit::cli
